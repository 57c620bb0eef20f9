# The demo. Every image, label and reader here is synthetic, and the network is tiny and starts
# from random weights, so that it runs in minutes with no download. For the papers' own networks,
# leave out `models` and `training`. README.md lists every key.
hospitals:
  synthetic_north:
    synthetic:
      patients: 200
      devices: [synthetic scanner A, synthetic scanner B]
      views: [US, MLO, CC]
  synthetic_south:
    synthetic:
      patients: 120
      devices: [synthetic scanner C, synthetic scanner D]
      views: [US, MLO, CC]

studies:
  synthetic_til:
    recipe: til
    target: {column: til, cutoff: 10, classes: [low, high]}
    development: [synthetic_north]
    external: [synthetic_south]
    models: [timm:test_resnet]
    seeds: [1, 2, 3]
    subgroups: [device, {column: age, cuts: [50]}]
    covariates: [age]
    names: {timm:test_resnet: Tiny ResNet}
    training: {epochs: 6, image_size: 160, learning_rate: 0.002, schedule: cosine, pretrained: false}

  synthetic_subtype:
    recipe: mdl_iia
    target: {column: subtype}
    development: [synthetic_north]
    split: {validation: 0.2, test: 0}
    external: [synthetic_south]
    models: [timm:test_resnet]
    seeds: [1]
    readers: {sheet: results/synthetic/synthetic_south/readers.csv, hospital: synthetic_south}
    names: {timm:test_resnet: Tiny three-view ResNet}
    training: {epochs: 5, batch_size: 8, image_size: 128, schedule: cosine, pretrained: false}

compute: {cpu_fallback: true}
