# `robust` against `quick`, and against itself without the backbone's own scaling, on one split.
hospitals:
  busi:
    folder: data/busi
  breast:
    sheet: data/breast-usg/BrEaST-Lesions-USG-clinical-data-Dec-15-2023.xlsx
    columns:
      patient_id: CaseID
      image: "BrEaST-Lesions_USG-images_and_masks/{Image_filename}"
      mask: "BrEaST-Lesions_USG-images_and_masks/{Mask_tumor_filename}"
      diagnosis: Classification

studies:
  robust: &robust
    target: {column: diagnosis, classes: [benign, malignant]}
    crop: lesion
    development: [busi]
    external: [breast]
    seeds: [1, 2, 3]
  unscaled: {<<: *robust, training: {backbone_scaling: false}}
  quick: &quick {<<: *robust, recipe: quick}
  quick_reverse: {<<: *quick, development: [breast], external: [busi]}
