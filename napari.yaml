name: napari-stainseg
display_name: StainSeg
categories: [Image Processing, Segmentation]
contributions:
  commands:
    - id: napari-stainseg.workbench
      title: Open the Workbench
      python_name: napari_stainseg.plugin.workbench:Workbench
    - id: napari-stainseg.read
      title: Open a slide
      python_name: napari_stainseg.plugin.reader:get_reader
    - id: napari-stainseg.synthetic_sample
      title: Open the synthetic H&E sample
      python_name: napari_stainseg.plugin.samples:synthetic_sample
    - id: napari-stainseg.cmu1_sample
      title: Download and open OpenSlide's CMU-1 slide
      python_name: napari_stainseg.plugin.samples:cmu1_sample
  widgets:
    - command: napari-stainseg.workbench
      display_name: Workbench
  readers:
    - command: napari-stainseg.read
      accepts_directories: false
      filename_patterns:
        - "*.svs"
        - "*.ndpi"
        - "*.mrxs"
        - "*.scn"
        - "*.vms"
        - "*.vmu"
        - "*.bif"
        - "*.svslide"
        - "*.dcm"
        - "*.tif"
        - "*.tiff"
        - "*.png"
        - "*.jpg"
        - "*.jpeg"
  sample_data:
    - key: synthetic
      display_name: Synthetic H&E with known nuclei
      command: napari-stainseg.synthetic_sample
    - key: cmu1
      display_name: CMU-1 skin slide, small region (2 MB download)
      command: napari-stainseg.cmu1_sample
