"""The paper's other baselines: SCDM, LGI and CTRL."""
