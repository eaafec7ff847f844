"""The statistics that the discovery methods share. Matrices hold a row for each sample.

elastic_net       the logistic elastic-net path
cross_validation  folds, and the choice of a penalty on that path
logistic          a logistic regression for each of many markers
firth             odds ratios that stay finite under separation
fdr               q-values
work              progress, and checkpoints from which a long fit resumes
"""
