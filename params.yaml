# Every setting of the protocol. Sources: [P] the paper's supplement, [C] the authors' code,
# [A] our assumption. Outputs made with other values say so, and give no verdict on the paper.

seeds: [0, 1, 2, 3, 4]                    # [A] each fixes wiring, weights and batch order
branches: [2, 4, 8, 16, 32, 64, 128, 256] # [P] d: a DENN neuron's branches, a Maxout unit's kernels
stand_ins: false                          # [P] true: scikit-learn's small data sets replace the paper's

images:                    # Figures A3 to A14, own_data and experiments
  width: 512               # [C] of both hidden layers
  epochs: 100              # [C]
  batch_size: 100          # [C]
  lr: 1e-2                 # [C] Adam's initial learning rate, which decays exponentially at every step
  final_lr: 1e-5           # [C] the learning rate at the end of training
  init_scale: 0.1          # [C] weights start uniform in ±init_scale·sqrt(3 / fan)
  fashion_validation: 5000 # [C] the first training images
  cifar_validation: 2000   # [C] the last training images
  denn_d: 16               # [P] the DENN of A6 and A9
  maxout_d: 2              # [P] the Maxout network of A6 and A9

gaussian:        # the random data of Figure A14
  rows: 50000    # [A]
  features: 3072 # [A]
  classes: 10    # [A]
  seed: 0        # [A]

transitions:               # Figure A2, and the counts in trained networks
  width: 512               # [C]
  weight_std: 0.01         # [C]
  trajectories: 80         # [C]
  trained_trajectories: 20 # [A] for each trained network
  counter: exact           # [A] or `sampled`, as the authors count
  points: 100000           # [C] on a sampled trajectory
  seed: 0                  # [A]

uci:                      # Table A1
  tasks: null             # [P] all 121, or a list of names
  width: 512              # [C]
  lr: 1e-2                # [C] Adam's, constant
  batch_size: 128         # [C] reduced if an epoch would have fewer than min_batches
  min_batches: 5          # [C] per epoch
  epochs: 100             # [C] at most
  patience: 20            # [C] epochs without a better validation accuracy
  smoothing: 10           # [C] epochs that validation accuracy is averaged over
  init_scale: 2.6         # [C] weights start normal, std = sqrt(init_scale / fan), truncated at two std
  restarts: 2             # [C] for each d
  relu_restarts: 16       # [A]
  snn_widths: [256, 512]  # [A] the SNN's grid is the product of these four lists
  snn_depths: [2, 4]      # [A]
  snn_lrs: [0.01, 0.1]    # [A]
  snn_dropouts: [0, 0.05] # [A]
  seed: 0                 # [A]

fairness:                 # results/fairness.pdf
  lrs: [1e-2, 1e-3, 1e-4] # [A] each replaces images.lr
  seeds: [0]              # [A]

own_data:                 # each entry gives results/compare_NAME.pdf; see docs/data.md
  # tumours:
  #   table: datasets/tumours.csv
  #   label: diagnosis

experiments:              # each entry gives results/experiment_NAME.pdf; see docs/experiments.md
  # deep:
  #   dataset: fashion_mnist
  #   models: [denn, bn_relu]
  #   grid: {depth: [1, 2, 3], weight_decay: [0, 1e-4]}

data:
  folders: [datasets]     # searched at any depth before any download, after those in DENN_DATA
  offline: false          # true, or DENN_OFFLINE=1, forbids downloads
  cifar_source: auto      # or `archive` (the authors' split), or `folders` (of images)

compute:
  device: auto              # or cpu, or cuda; UCI grids and transition counts always use CPUs
  runs_per_gpu: 8           # concurrent runs on each GPU
  slurm_account: null       # null: the cluster's default
  slurm_partition: null
  slurm_cpu_partition: null # for jobs without a GPU; null: slurm_partition
  slurm_cores: 8            # the maximum for each Slurm job

dvc_results: results      # what `dvc repro` builds; results/demo for the demo scale

scales:                   # results/NAME/... is built with these values overriding those above
  demo:
    stand_ins: true
    seeds: [0]
    branches: [2, 16]
    images: {width: 64, epochs: 30}
    gaussian: {rows: 1000, features: 64}
    transitions: {width: 64, trajectories: 10, trained_trajectories: 4, points: 2000}
    uci: {width: 32, epochs: 20, restarts: 1, relu_restarts: 2, snn_widths: [32], snn_depths: [2]}
    fairness: {lrs: [1e-2, 1e-3]}
  quick:
    seeds: [0]
    images: {epochs: 2}
    transitions: {trajectories: 5, trained_trajectories: 3, points: 10000}
    uci:
      tasks: [balloons, ecoli, glass, ionosphere, iris, pima, seeds, trains, wine, zoo]
      epochs: 20
  one_seed:               # the full protocol; results/ reuses its runs
    seeds: [0]
