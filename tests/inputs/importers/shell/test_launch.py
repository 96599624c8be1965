"""Launch scripts. Expected values are what bash passes to the program."""

import re

import pytest

import sim
from sim.inputs.importers.shell.launch import read_launch


def read(script):
    return read_launch(script, "run.sh", re.compile("--tp"))


CERTAIN = {
    "and": 'S=small\nT=2\n[ "$S" = large ] && T=8\nrun --tp $T',
    "or": "S=small; [[ $S == l* ]] && T=8 || T=2; run --tp $T",
    "not": 'S=a; T=2; if ! [ "$S" = a ]; then T=8; fi; run --tp $T',
    "elif": "N=5; if [ $N -gt 8 ]; then T=8; elif ((N > 4)); then T=2; else T=1; fi; run --tp $T",
    "both": 'A=1; B=; T=2; if [[ $A -eq 1 && -n "$B" ]]; then T=8; fi; run --tp $T',
    "case": "S=7b; case $S in 70b) T=8;; 1b|7b) T=2;; *) T=1;; esac; run --tp $T",
    "word as a test": "BIG=false; T=2; if $BIG; then T=8; fi; run --tp $T",
    "same either way": 'if x; then A="--a --tp 2"; else A="--tp 2 --b"; fi; run $A',
    "more in a branch": 'A="--tp 2"; if x; then A="$A $EXTRA"; fi; run $A',
    "other arm exits": "case $1 in 7b) T=2;; *) echo no; exit 1;; esac; run --tp $T",
    "default": ": ${T:=2}; run --tp ${T:-8}",
    "default at length": 'if [ -z "$T" ]; then T=2; fi; run --tp $T',
    "unused variable": 'A="--tp 2"\nB="--tp 8"\nrun $A',
    "replaced variable": 'A="--tp 2 "\nB=$A\nA="--tp 8"\nrun $B',
    "appended": 'A=(--tp 8); A+=(--tp 2); run "${A[@]}"',
    "function not called": "T=2; big() { T=8; }; run --tp $T",
    "function called": "go() { run --tp $1; }; go 2",
    "local": "T=2; f() { local T=8; }; f; run --tp $T",
    "subshell": "T=2; (T=8); run --tp $T",
    "set afterwards": "T=2; run --tp $T; T=8",
    "after exit": "run --tp 2\nexit\nrun --tp 8",
    "echo": "run --tp 2\necho try --tp 8",
    "another program": "python pretrain_gpt.py --tp 2\npython convert.py --tp 8",
    "arithmetic": "A=3; let B=A*2; ((C = B + 1)); run --tp $(( (C - A) ** 2 / 7 % $A ))",
    "string": 'T=2; CMD="run \\\n --tp ${T} \\\n # --tp 8\n"; srun sh -c "$CMD"',
    "quoted script": "srun bash -c 'T=2\nrun --tp $T'",
    "quoted for later": "T=2; A='--tp $T'; eval run $A",
    "here-document": "T=2\ncat > job.sh <<END\nrun --tp $T\nEND\nsbatch job.sh",
    "here-document's text": "T=2\nA=$(cat <<END\n--tp $T\nEND\n)\nrun $A",
    "read": "T=2\nread -r -d '' A <<END\n--tp $T\nEND\nrun $A",
    "redirected": "cd x && run > log --tp 2 2>&1 | tee x",
    "slurm": "#SBATCH -N 2\nrun --tp=$SLURM_NNODES",
    # These are not whole scripts, but people paste them.
    "excerpt": "ARGS=(\n  --tp 2  # --tp 8\n)",
    "no backslashes": "run\n  --a 1\n  --tp 2\n",
    "page": "Here's how:\n```bash\n$ run \\  \n  —tp “2”\n```",
    "python list": 'args = [\n  "--a", "1",\n  "--tp", "2",\n]',
    "one-line list": 'args: ["--a", "1", "--tp", "2"]',
    "yaml list": 'args:\n  - --a=1\n  - "--tp"\n  - "2"',
    "bare list": "run --freq ([0]*3+[1]*58) --tp 2",
}


@pytest.mark.parametrize("name", CERTAIN)
def test_what_the_script_decides_is_followed(name):
    value = read(CERTAIN[name]).options["--tp"]
    assert (value.text, value.doubt) == ("2", "")


@pytest.mark.parametrize(
    ("script", "doubt"),
    [
        ('T=2\n[ "$S" = large ] && T=8\nrun --tp $T', "a branch at line 2"),
        ("if [ -f x ]; then T=8; fi\nrun --tp $T", "a branch at line 1"),
        ("T=2\ncase $1 in a) T=8;; esac\nrun --tp=$T", "a branch at line 2"),
        ('A="--tp 2"\nif x; then A="$A --tp 8"; fi\nrun $A', "a branch at line 2"),
        ("if x; then\nrun --tp 8\nelse\nrun --tp 2\nfi", "lines 2, 4"),
        ("T=2\nf() {\nx && return\nT=8\n}\nf\nrun --tp $T", "a branch"),
        ("for T in 2 8; do run --tp $T; done", "the loop at line 1"),
        ("T=1\nwhile x; do T=$((T * 2)); done\nrun --tp $T", "a branch at line 2"),
        ("T=1\n((T += 1))\nrun --tp $T", "arithmetic at line 2"),
        ("T=2\nread T\nrun --tp $T", "the input of `read`"),
        ("run --tp $(nproc)", "the output of a command"),
        ("run --tp $((1 / 0))", "arithmetic"),
        ("run --tp $T", "$T, which the file does not set"),
    ],
)
def test_what_it_does_not_decide_is_in_doubt(script, doubt):
    assert doubt in read(script).options["--tp"].doubt


def test_an_option_in_a_branch_is_kept_apart():
    launch = read('A="--tp 2"\nif x; then\n  A+=" --fp8 e4m3"\nfi\nrun $A "$@"')
    assert (list(launch.options), launch.conditional["--fp8"].line) == (["--tp"], 3)
    assert launch.unread == ["$@ (line 5)"]


@pytest.mark.parametrize(
    "script",
    [
        "A=x\n" + "A=$A$A\n" * 60,
        "f0() { :; }\n" + "".join(f"f{n + 1}() {{ f{n}; f{n}; }}\n" for n in range(40)) + "f40",
        "( " * 3000 + "x" + " )" * 3000,
    ],
    ids=["doubling", "calls", "nesting"],
)
def test_a_script_that_explodes_is_refused(script):
    with pytest.raises(sim.ScenarioError, match="Import the launch command alone"):
        read(script)
