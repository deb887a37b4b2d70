# Labels every Ray pod with its team, its workload and who created that. Tenants can't forge any of the three.
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: chargeback
spec:
  labels:
    copy:
      - {keys: [example.com/team], from: Namespace, exclusive: true}
    derive:
      - {key: example.com/workload, fact: WorkloadName}
      - {key: example.com/creator, fact: Creator}
    require: [example.com/team]
