# Breast density from two real mammographic views, on the low-energy images of CDD-CESM.
# docs/results.md says where the data come from, and gives the command and the figures.
hospitals:
  cdd_cesm:
    sheet: data/cdd-cesm/Radiology manual annotations.xlsx
    worksheet: all
    columns:
      image: "images/{Image_name}.jpg"
      device: Machine
      density: Breast density (ACR)
    missing: [_]
    where: {Type: [DM]}
    bad_images: exclude  # the sheet lists every image, and a copy may hold only some

studies:
  density:
    recipe: mdl_iia
    target: &density {column: density, classes: {not dense: [A, B], dense: [C, D]}}
    views: [MLO, CC]
    crop: none
    development: [cdd_cesm]
    seeds: [1]
    training: {epochs: 12, batch_size: 16, image_size: 128, learning_rate: 0.0001}

  density_robust:
    target: *density
    views: [MLO, CC]
    split: {like: density}
    seeds: [1]

  # Also the breasts that lack a view.
  density_any_view:
    recipe: quick
    target: *density
    views: [MLO, CC]
    missing_views: keep
    development: [cdd_cesm]
    split: {test: 0.3}
    seeds: [1]
