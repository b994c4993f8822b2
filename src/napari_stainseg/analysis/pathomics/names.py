"""pyradiomics' names, in the order in which the kernels give the values."""

SHAPE = (
    "Elongation MajorAxisLength MaximumDiameter MeshSurface MinorAxisLength Perimeter "
    "PerimeterSurfaceRatio PixelSurface Sphericity"
).split()
_FIRST_ORDER = (
    "Energy TotalEnergy Entropy Minimum 10Percentile 90Percentile Maximum Mean Median "
    "InterquartileRange Range MeanAbsoluteDeviation RobustMeanAbsoluteDeviation RootMeanSquared "
    "Variance Uniformity Skewness Kurtosis"
)
_GLCM = (
    "Autocorrelation JointAverage ClusterProminence ClusterShade ClusterTendency Contrast "
    "Correlation DifferenceAverage DifferenceEntropy DifferenceVariance JointEnergy JointEntropy "
    "Imc1 Imc2 Idm Idmn Id Idn InverseVariance MaximumProbability SumAverage SumEntropy SumSquares "
    "MCC"
)
# Run lengths, zone sizes and dependences share their formulas. GLDM lacks the last two.
_BY_SIZE = (
    "{small}Emphasis {large}Emphasis GrayLevelNonUniformity {size}NonUniformity "
    "{size}NonUniformityNormalized GrayLevelVariance {thing}Variance {thing}Entropy "
    "LowGrayLevel{of}Emphasis HighGrayLevel{of}Emphasis {small}LowGrayLevelEmphasis "
    "{small}HighGrayLevelEmphasis {large}LowGrayLevelEmphasis {large}HighGrayLevelEmphasis "
    "GrayLevelNonUniformityNormalized {thing}Percentage"
)
FAMILIES = {
    "firstorder": _FIRST_ORDER.split(),
    "glcm": _GLCM.split(),
    "glrlm": _BY_SIZE.format(
        small="ShortRun", large="LongRun", size="RunLength", thing="Run", of="Run"
    ).split(),
    "glszm": _BY_SIZE.format(
        small="SmallArea", large="LargeArea", size="SizeZone", thing="Zone", of="Zone"
    ).split(),
    "gldm": _BY_SIZE.format(
        small="SmallDependence",
        large="LargeDependence",
        size="Dependence",
        thing="Dependence",
        of="",
    ).split()[:-2],
    "ngtdm": ["Coarseness", "Contrast", "Busyness", "Complexity", "Strength"],
}
PER_IMAGE = [f"{family}_{name}" for family, names in FAMILIES.items() for name in names]
"""The 93 features that are taken on each filtered image."""
