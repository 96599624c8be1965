name: ideal
description: Peak rates, perfect fusion and no overheads
