defaults:
  - common
  - _self_
  - experiment: null

task: embed
classes: null
train: null
label: null
data: null
embedding_file: null
columns: null
keep: null
key: null
data_key: null
drop_invalid: false
format: csv
embedding:
  dimension: null
  n_per_class: null
  n_steps: null

hydra:
  help:
    header: |-
      Train an encoder from many features to a few dimensions, and save it as OUTPUT/embedding.safetensors. Or apply one.

        uqgof embed 'classes=[qcd.parquet,w.parquet,top.parquet]' output=encoder
        uqgof embed embedding_file=encoder/embedding.safetensors data=obs.root output=embedded

        classes=[FILE,...]  a file for each class, which takes its name; or +classes.NAME=FILE. By default the built-in jets.
        train=FILE label=COLUMN     one file, with the class in a column
        columns=[a,b]       the features; by default all columns
        key=NAME            the tree or array, where a file holds several (data_key: in the data file)
        drop_invalid=true   drop and count rows with NaN, infinity or an empty cell
        embedding.dimension=4       of the embedding
        embedding.n_per_class=N     the most events of a class to train on; by default half, up to 10,000
        embedding.n_steps=N         by default from 1,000 to 2,000, by the size of the sample
        embedding_file=FILE a saved encoder, instead of training one
        data=FILE           events to embed into OUTPUT/events.FORMAT, less those that trained the encoder
        keep=[a,b]          columns of the data to copy there, such as weights
        format=csv          or npy, npz, parquet, h5, root
