# The default recipe against a full-length `til` run, on the cases of busi-breast.yaml.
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
    evaluation: {youden: true}
    compare_with: [til]
  til: &til
    <<: *robust
    recipe: til
    models: [densenet121_cbam]
    seeds: [1]
    compare_with: []
  robust_whole: {<<: *robust, crop: none, seeds: [1], compare_with: [til_whole]}
  til_whole: {<<: *til, crop: none}
