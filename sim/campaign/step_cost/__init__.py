"""How long each job's step takes. The rest of the campaign uses only `model.StepCostModel`."""
