# The runs in this project were trained by denn 0.1.0, which stored no preprocessing.
own_data:
  flowers: {table: datasets/flowers.csv, label: species, ignore: [id]}
