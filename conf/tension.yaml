defaults:
  - common
  - _self_
  - experiment: null
  - override model: null

task: tension
data: null
example: null

# Columns of the data
x: null
"y": null
error: null
error_up: null
error_down: null
shifts: null
covariance: null
sets: null
labels: null

theory: null
start: null
fixed: null
constraints: null
n_components: bootstrap
max_components: 4
mixing: null
alpha: 0.05
n_toys: 199
n_replicas: 1000
n_jobs: -1

hydra:
  help:
    header: |-
      Fit data sets that may disagree with a mixture likelihood, and name the sets or points that cause the tension.

        uqgof tension data=masses.csv
        uqgof tension 'data=[a.csv,b.csv]' x=x2 y=ratio theory=polynomial 'start=[1,0,0]'

        data=FILE           or [several]: CSV or HEPData YAML. Columns such as name, value and error are found by name.
        x= y= error= error_up= error_down= shifts= sets= labels=    columns, where their names are not the usual ones
        covariance=FILE     a matrix; for several data files a list, with null for none
        example=w_mass      or case1 to case5: built-in data, instead of a file
        theory=constant     or polynomial, linear, toy_pdf, or your own module.function of (x, theta)
        start=[A,B]         the parameters' starting values, or with names 'start={a:1,b:0}'
        fixed=[a]           parameters to hold; 'constraints={b:[0,0.1]}' gives one a value and an error
        n_components=bootstrap      or aic, bic, or a number
        mixing=point        or set; by default set if any errors are correlated
