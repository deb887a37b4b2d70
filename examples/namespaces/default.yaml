# For `serve --objects examples`: the Namespace from which the example policies take a pod's team.
apiVersion: v1
kind: Namespace
metadata:
  name: default
  labels:
    example.com/team: vision
