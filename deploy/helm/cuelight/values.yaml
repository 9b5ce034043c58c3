# An image that you have built from the Dockerfile.
image: ""
# A Secret whose keys become variables. It needs CUELIGHT_TOKENS, and for a cluster CUELIGHT_CLUSTER_KEY.
# Each CUELIGHT_INPUT_<NAME> in it gives an input.
secret: ""
# The template, as service.yaml, and the files beside it.
files: {}
# Three engines, of which two stand by. That needs `nats`.
cluster: false
nats: ""
# Further flags of `cuelight serve`.
args: []
serviceAccountName: default
storage: 2Gi
storageClassName: ""
resources:
  requests: { cpu: 100m, memory: 256Mi }
# For SSH keys, known_hosts or an Ansible project.
volumes: []
volumeMounts: []
