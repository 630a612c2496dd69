{{- /* Otherwise our Leases queue with every other service account's requests. --register-url writes the same. */ -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "fleetgate.clusterMetadata" . | nindent 2 }}
spec:
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 250
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: User
          user:
            name: system:serviceaccount:{{ .Release.Namespace }}:fleetgate
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ quote .Release.Namespace }}]
          verbs: [get, create, update]
