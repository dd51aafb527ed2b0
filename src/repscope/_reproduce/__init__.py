"""The claims of Gröger, Wen and Brbić (2026) as experiments, for `repscope reproduce`."""
