---
# Source: fleetgate/crds/rolloutpolicies.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutpolicies.fleetgate.dev
spec:
  group: fleetgate.dev
  names:
    kind: RolloutPolicy
    plural: rolloutpolicies
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: >-
              Rules for the rollouts of some placements. Where several policies match, the
              strictest setting wins.
            properties:
              approvals:
                description: >-
                  Who may approve, and where an approval is required. A gate opens once every
                  entry that covers it has its votes.
                items:
                  properties:
                    allowStarter:
                      description: >-
                        Whether whoever created the run, or last started or resumed it, may approve it.
                        False by default.
                      type: boolean
                    count:
                      description: How many different people of those must approve. 1 by default.
                      format: uint32
                      minimum: 0
                      type: integer
                    groups:
                      description: Groups whose members may approve.
                      items:
                        type: string
                      type: array
                    requiredBefore:
                      description: >-
                        Every run needs an approval before it touches member clusters with these
                        labels. Covers the last gate before them, and the gates of their stages.
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                description: The CRDs have no enum here, so a stored object may hold anything.
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    stage:
                      description: >-
                        Covers the gates of stages with this name, in which * stands for any text. Give
                        this or requiredBefore.
                      type: string
                    users:
                      description: Users who may approve. With no users and no groups, anyone whom RBAC allows may.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              checks:
                description: >-
                  Metrics that the clusters which a run has updated must keep to, before it goes
                  on.
                items:
                  properties:
                    approves:
                      description: Whether a pass gives the approval. By default it only lets a person give it.
                      type: boolean
                    exemptGroups:
                      description: >-
                        Groups whose members may exempt one run, with the annotation
                        fleetgate.dev/check-exemption.
                      items:
                        type: string
                      type: array
                    failAfter:
                      description: >-
                        The check fails once clusters have been out of bounds for this long. 1m by
                        default.
                      type: string
                    failureBudget:
                      description: "How many of the updated clusters may be out of bounds or silent: a count, or a percentage that rounds down. 0 by default."
                      x-kubernetes-int-or-string: true
                    for:
                      description: >-
                        The check passes once the clusters have been in bounds for this long. 5m by
                        default.
                      type: string
                    max:
                      description: The highest value that is in bounds.
                      format: double
                      type: number
                    min:
                      description: The lowest value that is in bounds. Give min, max or both.
                      format: double
                      type: number
                    name:
                      type: string
                    onFailure:
                      description: >-
                        Hold, the default, stops the run. RollBack also restores the last release,
                        under fleetgate's staged loop. With Report the check is shown and has no effect.
                      enum:
                      - Report
                      - Hold
                      - RollBack
                      type: string
                    query:
                      description: >-
                        PromQL that gives one series for each cluster. Between quotes, $namespace and
                        $placement stand for those of the placement.
                      type: string
                    requiredBefore:
                      description: >-
                        The check must pass before a run touches member clusters with these labels. It
                        is judged at the last approval before them, and at the approvals of their stages.
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                description: The CRDs have no enum here, so a stored object may hold anything.
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    source:
                      description: The name of a source in the operator's endpoints file.
                      type: string
                    warmUp:
                      description: >-
                        A cluster's values are ignored for this long after it has been updated. 0s by
                        default.
                      type: string
                  required:
                  - name
                  - query
                  - requiredBefore
                  - source
                  type: object
                type: array
              exceptPlacements:
                description: It does not bind those that match one of these.
                items:
                  properties:
                    name:
                      description: A name, in which * stands for any text. Absent matches all.
                      type: string
                    namespace:
                      description: >-
                        A namespace, in which * stands for any text. Cluster-scoped placements have the
                        empty one. Absent matches all.
                      type: string
                  type: object
                type: array
              fleetChanges:
                description: "What a run does when a cluster joins, leaves or is relabelled: Abort, or Tolerate. Tolerate needs fleetgate's staged loop."
                enum:
                - Abort
                - Tolerate
                type: string
              freeze:
                description: When no run starts, no approval is given, and no rollout moves a cluster.
                properties:
                  clusters:
                    description: >-
                      Only member clusters with these labels are frozen, and rollouts go on
                      elsewhere. All by default.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              description: The CRDs have no enum here, so a stored object may hold anything.
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  exemptGroups:
                    description: >-
                      Groups whose members may exempt one run, with the annotation
                      fleetgate.dev/freeze-exemption.
                    items:
                      type: string
                    type: array
                  timeZone:
                    description: The IANA zone in which the windows are read, such as Europe/Berlin or UTC.
                    type: string
                  windows:
                    items:
                      properties:
                        days:
                          description: The days on which a daily window begins, such as [Mon, Tue]. All by default.
                          items:
                            type: string
                          type: array
                        from:
                          description: "\"18:00\" for every day, \"Fri 16:00\" for every week, or \"2026-12-24 00:00\" for once."
                          type: string
                        name:
                          description: Shown to whoever is refused.
                          type: string
                        until:
                          description: The first moment after the window, in the same form as from.
                          type: string
                      required:
                      - from
                      - name
                      - until
                      type: object
                    type: array
                required:
                - timeZone
                - windows
                type: object
              health:
                description: What a run does about clusters that fail. Needs fleetgate's staged loop.
                properties:
                  clusterDeadline:
                    description: >-
                      A cluster that has not succeeded this long after it was started has failed. A
                      duration such as 15m.
                    type: string
                  failureBudget:
                    description: "How many clusters of one stage may fail: a count, or a percentage that rounds down. 0 by default."
                    x-kubernetes-int-or-string: true
                  watchFinishedClusters:
                    description: >-
                      No stage starts while an earlier one has more unhealthy clusters than its
                      budget.
                    type: boolean
                type: object
              notify:
                description: Who is told when a run needs a person, or ends.
                items:
                  properties:
                    events:
                      description: All of them by default.
                      items:
                        enum:
                        - ApprovalNeeded
                        - Approved
                        - Held
                        - Stuck
                        - Failed
                        - RolledBack
                        - Succeeded
                        type: string
                      type: array
                    to:
                      description: The name of a sink in the operator's endpoints file.
                      type: string
                  required:
                  - to
                  type: object
                type: array
              placements:
                description: The policy binds every placement that matches one of these.
                items:
                  properties:
                    name:
                      description: A name, in which * stands for any text. Absent matches all.
                      type: string
                    namespace:
                      description: >-
                        A namespace, in which * stands for any text. Cluster-scoped placements have the
                        empty one. Absent matches all.
                      type: string
                  type: object
                type: array
              protectDeletion:
                description: >-
                  Deleting a placement's namespace or owner also waits for its annotation
                  fleetgate.dev/confirm-deletion.
                type: boolean
              retention:
                description: When runs are deleted. Needs the chart's value autoRelease.
                properties:
                  succeeded:
                    description: How long a run stays once it has succeeded, such as 400d.
                    type: string
                  superseded:
                    description: >-
                      How long a run stays once it was superseded or rejected, or has failed, such as
                      24h.
                    type: string
                type: object
              rollback:
                description: What a rollback may do. Needs fleetgate's staged loop.
                properties:
                  onFailedRun:
                    description: fleetgate rolls back a run that has failed because too many of its clusters did.
                    type: boolean
                  skipGates:
                    description: >-
                      A run that only restores a release which succeeded passes approvals, timed
                      waits and this policy's freezes and checks. It still waits at a gate that another
                      policy covers.
                    type: boolean
                type: object
            required:
            - placements
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true

---
# Source: fleetgate/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: fleet-gate
  labels:
    pod-security.kubernetes.io/enforce: restricted

---
# Source: fleetgate/templates/network-policy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  namespace: fleet-gate
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: fleetgate
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: ops
          protocol: TCP
    - ports:
        - port: webhook
          protocol: TCP

---
# Source: fleetgate/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: fleet-gate
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetgate

---
# Source: fleetgate/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: fleet-gate
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
---
# Source: fleetgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourceplacements
    - resourceplacements
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterstagedupdatestrategies
    - stagedupdatestrategies
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterstagedupdateruns
    - stagedupdateruns
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterapprovalrequests
    - approvalrequests
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourcebindings
    - resourcebindings
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterschedulingpolicysnapshots
    - schedulingpolicysnapshots
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourcesnapshots
    - resourcesnapshots
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - cluster.kubernetes-fleet.io
    resources:
    - memberclusters
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - fleetgate.dev
    resources:
    - rolloutpolicies
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourceplacementevictions
    verbs:
    - get
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourceenvelopes
    - resourceenvelopes
    verbs:
    - get
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourceplacementdisruptionbudgets
    verbs:
    - get
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourceoverrides
    - resourceoverrides
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - namespaces
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourceoverridesnapshots
    - resourceoverridesnapshots
    verbs:
    - list
    - watch
    - patch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourcesnapshots
    - resourcesnapshots
    verbs:
    - patch
    - delete
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterstagedupdateruns
    - stagedupdateruns
    verbs:
    - patch
  - apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
  - apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - fleetgate
    resources:
    - validatingwebhookconfigurations
    - mutatingwebhookconfigurations
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterapprovalrequests/status
    - approvalrequests/status
    verbs:
    - patch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterstagedupdateruns/status
    - stagedupdateruns/status
    verbs:
    - patch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterapprovalrequests
    - approvalrequests
    verbs:
    - create
    - delete
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourcebindings/status
    - resourcebindings/status
    verbs:
    - patch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourcebindings
    - resourcebindings
    verbs:
    - patch
    - delete
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourcesnapshots
    - resourcesnapshots
    verbs:
    - create
  - apiGroups:
    - '*'
    resources:
    - '*'
    verbs:
    - list
  - apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - fleetgate
    resources:
    - validatingwebhookconfigurations
    - mutatingwebhookconfigurations
    verbs:
    - update
---
# Source: fleetgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetgate-settings
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fleetgate-leader]
    verbs: [get]
---
# Source: fleetgate/templates/team-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetgate-approver
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - resourceplacements
    - stagedupdatestrategies
    - stagedupdateruns
    - approvalrequests
    - resourcebindings
    - schedulingpolicysnapshots
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - resourcesnapshots
    - resourceoverrides
    - resourceoverridesnapshots
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - approvalrequests/status
    verbs:
    - patch
---
# Source: fleetgate/templates/team-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetgate-cluster-approver
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourceplacements
    - clusterstagedupdatestrategies
    - clusterstagedupdateruns
    - clusterapprovalrequests
    - clusterresourcebindings
    - clusterschedulingpolicysnapshots
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - cluster.kubernetes-fleet.io
    resources:
    - memberclusters
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - fleetgate.dev
    resources:
    - rolloutpolicies
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourcesnapshots
    - resourceoverrides
    - resourceoverridesnapshots
    - clusterresourceoverrides
    - clusterresourceoverridesnapshots
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterapprovalrequests/status
    verbs:
    - patch
---
# Source: fleetgate/templates/team-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetgate-cluster-releaser
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourceplacements
    - clusterstagedupdatestrategies
    - clusterstagedupdateruns
    - clusterapprovalrequests
    - clusterresourcebindings
    - clusterschedulingpolicysnapshots
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - cluster.kubernetes-fleet.io
    resources:
    - memberclusters
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - fleetgate.dev
    resources:
    - rolloutpolicies
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourcesnapshots
    - resourceoverrides
    - resourceoverridesnapshots
    - clusterresourceoverrides
    - clusterresourceoverridesnapshots
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterstagedupdateruns
    verbs:
    - create
    - patch
---
# Source: fleetgate/templates/team-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetgate-cluster-viewer
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourceplacements
    - clusterstagedupdatestrategies
    - clusterstagedupdateruns
    - clusterapprovalrequests
    - clusterresourcebindings
    - clusterschedulingpolicysnapshots
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - cluster.kubernetes-fleet.io
    resources:
    - memberclusters
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - fleetgate.dev
    resources:
    - rolloutpolicies
    verbs:
    - get
    - list
    - watch
---
# Source: fleetgate/templates/team-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetgate-fleet-content-reader
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups:
    - cluster.kubernetes-fleet.io
    resources:
    - memberclusters
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - fleetgate.dev
    resources:
    - rolloutpolicies
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - clusterresourceoverrides
    - clusterresourceoverridesnapshots
    verbs:
    - get
    - list
    - watch
---
# Source: fleetgate/templates/team-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetgate-fleet-reader
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups:
    - cluster.kubernetes-fleet.io
    resources:
    - memberclusters
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - fleetgate.dev
    resources:
    - rolloutpolicies
    verbs:
    - get
    - list
    - watch
---
# Source: fleetgate/templates/team-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetgate-releaser
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - resourceplacements
    - stagedupdatestrategies
    - stagedupdateruns
    - approvalrequests
    - resourcebindings
    - schedulingpolicysnapshots
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - resourcesnapshots
    - resourceoverrides
    - resourceoverridesnapshots
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - stagedupdateruns
    verbs:
    - create
    - patch
---
# Source: fleetgate/templates/team-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetgate-viewer
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups:
    - placement.kubernetes-fleet.io
    resources:
    - resourceplacements
    - stagedupdatestrategies
    - stagedupdateruns
    - approvalrequests
    - resourcebindings
    - schedulingpolicysnapshots
    verbs:
    - get
    - list
    - watch

---
# Source: fleetgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleetgate
subjects:
  - kind: ServiceAccount
    name: fleetgate
    namespace: fleet-gate
---
# Source: fleetgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetgate-settings
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleetgate-settings
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated

---
# Source: fleetgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: fleet-gate
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
    - list
    - create
    - update
    - delete
  - apiGroups:
    - ""
    resourceNames:
    - fleetgate-tls
    resources:
    - secrets
    verbs:
    - get
    - list
    - watch
    - update
  - apiGroups:
    - ""
    resources:
    - secrets
    verbs:
    - create
---
# Source: fleetgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: fleet-gate
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleetgate
subjects:
  - kind: ServiceAccount
    name: fleetgate
    namespace: fleet-gate
---
# Source: fleetgate/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  namespace: fleet-gate
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: fleetgate
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: ops
      port: 8080
      targetPort: ops

---
# Source: fleetgate/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: fleet-gate
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  minReadySeconds: 30
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetgate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fleetgate
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: fleetgate
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fleetgate
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fleetgate
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: fleetgate
          image: "fleetgate:0.1.0"
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          args:
            - serve
            - "--listen=[::]:9443"
            - "--ops-listen=[::]:8080"
            - --namespace=fleet-gate
            - --log-format=json
            - --shutdown-delay=10s
            - "--trusted-user="
            - "--trusted-group=system:serviceaccounts:fleet-system"
            - --loops=staged
          ports:
            - name: webhook
              containerPort: 9443
            - name: ops
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: ops
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: ops
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6

---
# Source: fleetgate/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /mutate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: request.operation == 'UPDATE' && request.requestKind.version != 'v1beta1'
        && (!has(oldObject.metadata.managedFields) || oldObject.metadata.managedFields.exists(m,
        m.?fieldsV1[?'f:spec'][?'f:strategy'][?'f:deleteStrategy'].hasValue() || m.?fieldsV1[?'f:spec'][?'f:strategy'][?'f:reportBackStrategy'].hasValue()))
      name: applies
    matchPolicy: Equivalent
    name: placement-v1.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - UPDATE
      resources:
      - clusterresourceplacements
      - resourceplacements
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /mutate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.operation == ''UPDATE'' && request.requestKind.version
        != ''v1beta1'' && (!has(oldObject.metadata.managedFields) || oldObject.metadata.managedFields.exists(m,
        m.?fieldsV1[?''f:spec''][?''f:strategy''][?''f:deleteStrategy''].hasValue()
        || m.?fieldsV1[?''f:spec''][?''f:strategy''][?''f:reportBackStrategy''].hasValue())))'
      name: applies
    matchPolicy: Equivalent
    name: placement-defaults.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterresourceplacements
      - resourceplacements
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /mutate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    matchPolicy: Equivalent
    name: binding-defaults.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      resources:
      - clusterresourcebindings
      - resourcebindings
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /mutate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: 'request.operation == ''CREATE'' || (object.spec.?state.orValue('''')
        == ''Run'' && oldObject.spec.?state.orValue('''') != ''Run'') || (object.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''')
        == ''starting: once its content is checked'' && !(oldObject.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''')
        == ''starting: once its content is checked'')) || object.metadata.?annotations[?''fleetgate.dev/started-by'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/started-by''] || object.metadata.?annotations[?''fleetgate.dev/created-by'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/created-by''] || object.metadata.?annotations[?''fleetgate.dev/rejected'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/rejected''] || object.metadata.?annotations[?''fleetgate.dev/rolling-update'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/rolling-update''] || object.metadata.?annotations[?''fleetgate.dev/auto-release'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/auto-release''] || object.metadata.?annotations[?''fleetgate.dev/restores'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/restores''] || object.metadata.?annotations[?''fleetgate.dev/follows'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/follows''] || object.metadata.?annotations[?''fleetgate.dev/supersedes'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/supersedes''] || object.metadata.?annotations[?''fleetgate.dev/follows-uids'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/follows-uids''] || object.metadata.?annotations[?''fleetgate.dev/supersedes-uid'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/supersedes-uid''] || object.metadata.?annotations[?''fleetgate.dev/superseded-by'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/superseded-by''] || object.metadata.?annotations[?''fleetgate.dev/freeze-exemption'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/freeze-exemption''] || object.metadata.?annotations[?''fleetgate.dev/freeze-exempted'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/freeze-exempted''] || object.metadata.?annotations[?''fleetgate.dev/check-exemption'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/check-exemption''] || object.metadata.?annotations[?''fleetgate.dev/check-exempted'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/check-exempted''] || object.metadata.?annotations[?''fleetgate.dev/notified'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/notified''] || object.metadata.?annotations[?''fleetgate.dev/changes'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/changes''] || object.metadata.?annotations[?''fleetgate.dev/failures'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/failures''] || object.metadata.?annotations[?''fleetgate.dev/approvals'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/approvals''] || object.metadata.?annotations[?''fleetgate.dev/automatic'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/automatic''] || object.metadata.?annotations[?''fleetgate.dev/copy-of'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/copy-of''] || (object.spec.?state.orValue('''')
        == ''Stop'' && oldObject.spec.?state.orValue('''') != ''Stop'') || object.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''')
        != oldObject.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''')'
      name: applies
    matchPolicy: Equivalent
    name: run-starter.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterstagedupdateruns
      - stagedupdateruns
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /mutate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: object.metadata.?annotations[?'fleetgate.dev/confirm-removal'].hasValue()
        || oldObject.metadata.?annotations[?'fleetgate.dev/confirmations'].hasValue()
      name: applies
    matchPolicy: Equivalent
    name: drain-reason.fleetgate.dev
    rules:
    - apiGroups:
      - cluster.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - UPDATE
      resources:
      - memberclusters
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /mutate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    matchPolicy: Equivalent
    name: approver.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - UPDATE
      resources:
      - clusterapprovalrequests/status
      - approvalrequests/status
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
---
# Source: fleetgate/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: request.operation == 'CREATE' || object.metadata.?annotations[?'fleetgate.dev/started-by']
        != oldObject.metadata.?annotations[?'fleetgate.dev/started-by'] || object.metadata.?annotations[?'fleetgate.dev/created-by']
        != oldObject.metadata.?annotations[?'fleetgate.dev/created-by'] || object.metadata.?annotations[?'fleetgate.dev/rejected']
        != oldObject.metadata.?annotations[?'fleetgate.dev/rejected'] || object.metadata.?annotations[?'fleetgate.dev/rolling-update']
        != oldObject.metadata.?annotations[?'fleetgate.dev/rolling-update'] || object.metadata.?annotations[?'fleetgate.dev/auto-release']
        != oldObject.metadata.?annotations[?'fleetgate.dev/auto-release'] || object.metadata.?annotations[?'fleetgate.dev/restores']
        != oldObject.metadata.?annotations[?'fleetgate.dev/restores'] || object.metadata.?annotations[?'fleetgate.dev/follows']
        != oldObject.metadata.?annotations[?'fleetgate.dev/follows'] || object.metadata.?annotations[?'fleetgate.dev/supersedes']
        != oldObject.metadata.?annotations[?'fleetgate.dev/supersedes'] || object.metadata.?annotations[?'fleetgate.dev/follows-uids']
        != oldObject.metadata.?annotations[?'fleetgate.dev/follows-uids'] || object.metadata.?annotations[?'fleetgate.dev/supersedes-uid']
        != oldObject.metadata.?annotations[?'fleetgate.dev/supersedes-uid'] || object.metadata.?annotations[?'fleetgate.dev/superseded-by']
        != oldObject.metadata.?annotations[?'fleetgate.dev/superseded-by'] || object.metadata.?annotations[?'fleetgate.dev/freeze-exemption']
        != oldObject.metadata.?annotations[?'fleetgate.dev/freeze-exemption'] || object.metadata.?annotations[?'fleetgate.dev/freeze-exempted']
        != oldObject.metadata.?annotations[?'fleetgate.dev/freeze-exempted'] || object.metadata.?annotations[?'fleetgate.dev/check-exemption']
        != oldObject.metadata.?annotations[?'fleetgate.dev/check-exemption'] || object.metadata.?annotations[?'fleetgate.dev/check-exempted']
        != oldObject.metadata.?annotations[?'fleetgate.dev/check-exempted'] || object.metadata.?annotations[?'fleetgate.dev/notified']
        != oldObject.metadata.?annotations[?'fleetgate.dev/notified'] || object.metadata.?annotations[?'fleetgate.dev/changes']
        != oldObject.metadata.?annotations[?'fleetgate.dev/changes'] || object.metadata.?annotations[?'fleetgate.dev/failures']
        != oldObject.metadata.?annotations[?'fleetgate.dev/failures'] || object.metadata.?annotations[?'fleetgate.dev/approvals']
        != oldObject.metadata.?annotations[?'fleetgate.dev/approvals'] || object.metadata.?annotations[?'fleetgate.dev/automatic']
        != oldObject.metadata.?annotations[?'fleetgate.dev/automatic'] || object.metadata.?annotations[?'fleetgate.dev/copy-of']
        != oldObject.metadata.?annotations[?'fleetgate.dev/copy-of'] || (!(request.userInfo.?username.orValue('')
        in []) && !request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:fleet-system"])
        && object.?spec != oldObject.?spec)
      name: applies
    matchPolicy: Equivalent
    name: placement.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterresourceplacements
      - resourceplacements
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in []) && !request.userInfo.?groups.orValue([]).exists(g,
        g in ["system:serviceaccounts:fleet-system"]) && !(request.operation == ''CREATE''
        || object.metadata.?annotations[?''fleetgate.dev/started-by''] != oldObject.metadata.?annotations[?''fleetgate.dev/started-by'']
        || object.metadata.?annotations[?''fleetgate.dev/created-by''] != oldObject.metadata.?annotations[?''fleetgate.dev/created-by'']
        || object.metadata.?annotations[?''fleetgate.dev/rejected''] != oldObject.metadata.?annotations[?''fleetgate.dev/rejected'']
        || object.metadata.?annotations[?''fleetgate.dev/rolling-update''] != oldObject.metadata.?annotations[?''fleetgate.dev/rolling-update'']
        || object.metadata.?annotations[?''fleetgate.dev/auto-release''] != oldObject.metadata.?annotations[?''fleetgate.dev/auto-release'']
        || object.metadata.?annotations[?''fleetgate.dev/restores''] != oldObject.metadata.?annotations[?''fleetgate.dev/restores'']
        || object.metadata.?annotations[?''fleetgate.dev/follows''] != oldObject.metadata.?annotations[?''fleetgate.dev/follows'']
        || object.metadata.?annotations[?''fleetgate.dev/supersedes''] != oldObject.metadata.?annotations[?''fleetgate.dev/supersedes'']
        || object.metadata.?annotations[?''fleetgate.dev/follows-uids''] != oldObject.metadata.?annotations[?''fleetgate.dev/follows-uids'']
        || object.metadata.?annotations[?''fleetgate.dev/supersedes-uid''] != oldObject.metadata.?annotations[?''fleetgate.dev/supersedes-uid'']
        || object.metadata.?annotations[?''fleetgate.dev/superseded-by''] != oldObject.metadata.?annotations[?''fleetgate.dev/superseded-by'']
        || object.metadata.?annotations[?''fleetgate.dev/freeze-exemption''] != oldObject.metadata.?annotations[?''fleetgate.dev/freeze-exemption'']
        || object.metadata.?annotations[?''fleetgate.dev/freeze-exempted''] != oldObject.metadata.?annotations[?''fleetgate.dev/freeze-exempted'']
        || object.metadata.?annotations[?''fleetgate.dev/check-exemption''] != oldObject.metadata.?annotations[?''fleetgate.dev/check-exemption'']
        || object.metadata.?annotations[?''fleetgate.dev/check-exempted''] != oldObject.metadata.?annotations[?''fleetgate.dev/check-exempted'']
        || object.metadata.?annotations[?''fleetgate.dev/notified''] != oldObject.metadata.?annotations[?''fleetgate.dev/notified'']
        || object.metadata.?annotations[?''fleetgate.dev/changes''] != oldObject.metadata.?annotations[?''fleetgate.dev/changes'']
        || object.metadata.?annotations[?''fleetgate.dev/failures''] != oldObject.metadata.?annotations[?''fleetgate.dev/failures'']
        || object.metadata.?annotations[?''fleetgate.dev/approvals''] != oldObject.metadata.?annotations[?''fleetgate.dev/approvals'']
        || object.metadata.?annotations[?''fleetgate.dev/automatic''] != oldObject.metadata.?annotations[?''fleetgate.dev/automatic'']
        || object.metadata.?annotations[?''fleetgate.dev/copy-of''] != oldObject.metadata.?annotations[?''fleetgate.dev/copy-of'']
        || (!(request.userInfo.?username.orValue('''') in []) && !request.userInfo.?groups.orValue([]).exists(g,
        g in ["system:serviceaccounts:fleet-system"]) && object.?spec != oldObject.?spec))'
      name: applies
    matchPolicy: Equivalent
    name: placement-edit.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - UPDATE
      resources:
      - clusterresourceplacements
      - resourceplacements
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: request.operation == 'CREATE' || object.metadata.?annotations[?'fleetgate.dev/started-by']
        != oldObject.metadata.?annotations[?'fleetgate.dev/started-by'] || object.metadata.?annotations[?'fleetgate.dev/created-by']
        != oldObject.metadata.?annotations[?'fleetgate.dev/created-by'] || object.metadata.?annotations[?'fleetgate.dev/rejected']
        != oldObject.metadata.?annotations[?'fleetgate.dev/rejected'] || object.metadata.?annotations[?'fleetgate.dev/rolling-update']
        != oldObject.metadata.?annotations[?'fleetgate.dev/rolling-update'] || object.metadata.?annotations[?'fleetgate.dev/auto-release']
        != oldObject.metadata.?annotations[?'fleetgate.dev/auto-release'] || object.metadata.?annotations[?'fleetgate.dev/restores']
        != oldObject.metadata.?annotations[?'fleetgate.dev/restores'] || object.metadata.?annotations[?'fleetgate.dev/follows']
        != oldObject.metadata.?annotations[?'fleetgate.dev/follows'] || object.metadata.?annotations[?'fleetgate.dev/supersedes']
        != oldObject.metadata.?annotations[?'fleetgate.dev/supersedes'] || object.metadata.?annotations[?'fleetgate.dev/follows-uids']
        != oldObject.metadata.?annotations[?'fleetgate.dev/follows-uids'] || object.metadata.?annotations[?'fleetgate.dev/supersedes-uid']
        != oldObject.metadata.?annotations[?'fleetgate.dev/supersedes-uid'] || object.metadata.?annotations[?'fleetgate.dev/superseded-by']
        != oldObject.metadata.?annotations[?'fleetgate.dev/superseded-by'] || object.metadata.?annotations[?'fleetgate.dev/freeze-exemption']
        != oldObject.metadata.?annotations[?'fleetgate.dev/freeze-exemption'] || object.metadata.?annotations[?'fleetgate.dev/freeze-exempted']
        != oldObject.metadata.?annotations[?'fleetgate.dev/freeze-exempted'] || object.metadata.?annotations[?'fleetgate.dev/check-exemption']
        != oldObject.metadata.?annotations[?'fleetgate.dev/check-exemption'] || object.metadata.?annotations[?'fleetgate.dev/check-exempted']
        != oldObject.metadata.?annotations[?'fleetgate.dev/check-exempted'] || object.metadata.?annotations[?'fleetgate.dev/notified']
        != oldObject.metadata.?annotations[?'fleetgate.dev/notified'] || object.metadata.?annotations[?'fleetgate.dev/changes']
        != oldObject.metadata.?annotations[?'fleetgate.dev/changes'] || object.metadata.?annotations[?'fleetgate.dev/failures']
        != oldObject.metadata.?annotations[?'fleetgate.dev/failures'] || object.metadata.?annotations[?'fleetgate.dev/approvals']
        != oldObject.metadata.?annotations[?'fleetgate.dev/approvals'] || object.metadata.?annotations[?'fleetgate.dev/automatic']
        != oldObject.metadata.?annotations[?'fleetgate.dev/automatic'] || object.metadata.?annotations[?'fleetgate.dev/copy-of']
        != oldObject.metadata.?annotations[?'fleetgate.dev/copy-of'] || (!(request.userInfo.?username.orValue('')
        in []) && !request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:fleet-system"])
        && object.?spec != oldObject.?spec)
      name: applies
    matchPolicy: Equivalent
    name: strategy.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterstagedupdatestrategies
      - stagedupdatestrategies
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in []) && !request.userInfo.?groups.orValue([]).exists(g,
        g in ["system:serviceaccounts:fleet-system"]) && !(request.operation == ''CREATE''
        || object.metadata.?annotations[?''fleetgate.dev/started-by''] != oldObject.metadata.?annotations[?''fleetgate.dev/started-by'']
        || object.metadata.?annotations[?''fleetgate.dev/created-by''] != oldObject.metadata.?annotations[?''fleetgate.dev/created-by'']
        || object.metadata.?annotations[?''fleetgate.dev/rejected''] != oldObject.metadata.?annotations[?''fleetgate.dev/rejected'']
        || object.metadata.?annotations[?''fleetgate.dev/rolling-update''] != oldObject.metadata.?annotations[?''fleetgate.dev/rolling-update'']
        || object.metadata.?annotations[?''fleetgate.dev/auto-release''] != oldObject.metadata.?annotations[?''fleetgate.dev/auto-release'']
        || object.metadata.?annotations[?''fleetgate.dev/restores''] != oldObject.metadata.?annotations[?''fleetgate.dev/restores'']
        || object.metadata.?annotations[?''fleetgate.dev/follows''] != oldObject.metadata.?annotations[?''fleetgate.dev/follows'']
        || object.metadata.?annotations[?''fleetgate.dev/supersedes''] != oldObject.metadata.?annotations[?''fleetgate.dev/supersedes'']
        || object.metadata.?annotations[?''fleetgate.dev/follows-uids''] != oldObject.metadata.?annotations[?''fleetgate.dev/follows-uids'']
        || object.metadata.?annotations[?''fleetgate.dev/supersedes-uid''] != oldObject.metadata.?annotations[?''fleetgate.dev/supersedes-uid'']
        || object.metadata.?annotations[?''fleetgate.dev/superseded-by''] != oldObject.metadata.?annotations[?''fleetgate.dev/superseded-by'']
        || object.metadata.?annotations[?''fleetgate.dev/freeze-exemption''] != oldObject.metadata.?annotations[?''fleetgate.dev/freeze-exemption'']
        || object.metadata.?annotations[?''fleetgate.dev/freeze-exempted''] != oldObject.metadata.?annotations[?''fleetgate.dev/freeze-exempted'']
        || object.metadata.?annotations[?''fleetgate.dev/check-exemption''] != oldObject.metadata.?annotations[?''fleetgate.dev/check-exemption'']
        || object.metadata.?annotations[?''fleetgate.dev/check-exempted''] != oldObject.metadata.?annotations[?''fleetgate.dev/check-exempted'']
        || object.metadata.?annotations[?''fleetgate.dev/notified''] != oldObject.metadata.?annotations[?''fleetgate.dev/notified'']
        || object.metadata.?annotations[?''fleetgate.dev/changes''] != oldObject.metadata.?annotations[?''fleetgate.dev/changes'']
        || object.metadata.?annotations[?''fleetgate.dev/failures''] != oldObject.metadata.?annotations[?''fleetgate.dev/failures'']
        || object.metadata.?annotations[?''fleetgate.dev/approvals''] != oldObject.metadata.?annotations[?''fleetgate.dev/approvals'']
        || object.metadata.?annotations[?''fleetgate.dev/automatic''] != oldObject.metadata.?annotations[?''fleetgate.dev/automatic'']
        || object.metadata.?annotations[?''fleetgate.dev/copy-of''] != oldObject.metadata.?annotations[?''fleetgate.dev/copy-of'']
        || (!(request.userInfo.?username.orValue('''') in []) && !request.userInfo.?groups.orValue([]).exists(g,
        g in ["system:serviceaccounts:fleet-system"]) && object.?spec != oldObject.?spec))'
      name: applies
    matchPolicy: Equivalent
    name: strategy-edit.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - UPDATE
      resources:
      - clusterstagedupdatestrategies
      - stagedupdatestrategies
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: 'request.operation == ''CREATE'' || (object.spec.?state.orValue('''')
        == ''Run'' && oldObject.spec.?state.orValue('''') != ''Run'') || (object.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''')
        == ''starting: once its content is checked'' && !(oldObject.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''')
        == ''starting: once its content is checked'')) || object.metadata.?annotations[?''fleetgate.dev/started-by'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/started-by''] || object.metadata.?annotations[?''fleetgate.dev/created-by'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/created-by''] || object.metadata.?annotations[?''fleetgate.dev/rejected'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/rejected''] || object.metadata.?annotations[?''fleetgate.dev/rolling-update'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/rolling-update''] || object.metadata.?annotations[?''fleetgate.dev/auto-release'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/auto-release''] || object.metadata.?annotations[?''fleetgate.dev/restores'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/restores''] || object.metadata.?annotations[?''fleetgate.dev/follows'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/follows''] || object.metadata.?annotations[?''fleetgate.dev/supersedes'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/supersedes''] || object.metadata.?annotations[?''fleetgate.dev/follows-uids'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/follows-uids''] || object.metadata.?annotations[?''fleetgate.dev/supersedes-uid'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/supersedes-uid''] || object.metadata.?annotations[?''fleetgate.dev/superseded-by'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/superseded-by''] || object.metadata.?annotations[?''fleetgate.dev/freeze-exemption'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/freeze-exemption''] || object.metadata.?annotations[?''fleetgate.dev/freeze-exempted'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/freeze-exempted''] || object.metadata.?annotations[?''fleetgate.dev/check-exemption'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/check-exemption''] || object.metadata.?annotations[?''fleetgate.dev/check-exempted'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/check-exempted''] || object.metadata.?annotations[?''fleetgate.dev/notified'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/notified''] || object.metadata.?annotations[?''fleetgate.dev/changes'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/changes''] || object.metadata.?annotations[?''fleetgate.dev/failures'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/failures''] || object.metadata.?annotations[?''fleetgate.dev/approvals'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/approvals''] || object.metadata.?annotations[?''fleetgate.dev/automatic'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/automatic''] || object.metadata.?annotations[?''fleetgate.dev/copy-of'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/copy-of''] || object.spec.?resourceSnapshotIndex.orValue('''')
        != oldObject.spec.?resourceSnapshotIndex.orValue('''') || (object.metadata.?labels[?''fleetgate.dev/archived''].hasValue()
        && object.metadata.?labels[?''fleetgate.dev/archived''] != oldObject.metadata.?labels[?''fleetgate.dev/archived''])
        || (oldObject.metadata.?annotations[?''fleetgate.dev/hold''].hasValue() && !object.metadata.?annotations[?''fleetgate.dev/hold''].hasValue())
        || (object.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''').startsWith(''policy:
        policy "'') && object.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''')
        != oldObject.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''') &&
        request.userInfo.?username.orValue('''') != "system:serviceaccount:fleet-gate:fleetgate")'
      name: applies
    matchPolicy: Equivalent
    name: run.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterstagedupdateruns
      - stagedupdateruns
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in []) && !request.userInfo.?groups.orValue([]).exists(g,
        g in ["system:serviceaccounts:fleet-system"]) && !(request.operation == ''CREATE''
        || (object.spec.?state.orValue('''') == ''Run'' && oldObject.spec.?state.orValue('''')
        != ''Run'') || (object.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''')
        == ''starting: once its content is checked'' && !(oldObject.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''')
        == ''starting: once its content is checked'')) || object.metadata.?annotations[?''fleetgate.dev/started-by'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/started-by''] || object.metadata.?annotations[?''fleetgate.dev/created-by'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/created-by''] || object.metadata.?annotations[?''fleetgate.dev/rejected'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/rejected''] || object.metadata.?annotations[?''fleetgate.dev/rolling-update'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/rolling-update''] || object.metadata.?annotations[?''fleetgate.dev/auto-release'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/auto-release''] || object.metadata.?annotations[?''fleetgate.dev/restores'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/restores''] || object.metadata.?annotations[?''fleetgate.dev/follows'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/follows''] || object.metadata.?annotations[?''fleetgate.dev/supersedes'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/supersedes''] || object.metadata.?annotations[?''fleetgate.dev/follows-uids'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/follows-uids''] || object.metadata.?annotations[?''fleetgate.dev/supersedes-uid'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/supersedes-uid''] || object.metadata.?annotations[?''fleetgate.dev/superseded-by'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/superseded-by''] || object.metadata.?annotations[?''fleetgate.dev/freeze-exemption'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/freeze-exemption''] || object.metadata.?annotations[?''fleetgate.dev/freeze-exempted'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/freeze-exempted''] || object.metadata.?annotations[?''fleetgate.dev/check-exemption'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/check-exemption''] || object.metadata.?annotations[?''fleetgate.dev/check-exempted'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/check-exempted''] || object.metadata.?annotations[?''fleetgate.dev/notified'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/notified''] || object.metadata.?annotations[?''fleetgate.dev/changes'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/changes''] || object.metadata.?annotations[?''fleetgate.dev/failures'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/failures''] || object.metadata.?annotations[?''fleetgate.dev/approvals'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/approvals''] || object.metadata.?annotations[?''fleetgate.dev/automatic'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/automatic''] || object.metadata.?annotations[?''fleetgate.dev/copy-of'']
        != oldObject.metadata.?annotations[?''fleetgate.dev/copy-of''] || object.spec.?resourceSnapshotIndex.orValue('''')
        != oldObject.spec.?resourceSnapshotIndex.orValue('''') || (object.metadata.?labels[?''fleetgate.dev/archived''].hasValue()
        && object.metadata.?labels[?''fleetgate.dev/archived''] != oldObject.metadata.?labels[?''fleetgate.dev/archived''])
        || (oldObject.metadata.?annotations[?''fleetgate.dev/hold''].hasValue() && !object.metadata.?annotations[?''fleetgate.dev/hold''].hasValue())
        || (object.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''').startsWith(''policy:
        policy "'') && object.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''')
        != oldObject.metadata.?annotations[?''fleetgate.dev/hold''].orValue('''') &&
        request.userInfo.?username.orValue('''') != "system:serviceaccount:fleet-gate:fleetgate"))'
      name: applies
    matchPolicy: Equivalent
    name: run-edit.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - UPDATE
      resources:
      - clusterstagedupdateruns
      - stagedupdateruns
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in ["system:serviceaccount:fleet-gate:fleetgate"])
        && !request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:fleet-system"])
        && (request.operation == ''CREATE'' || object.?spec != oldObject.?spec)'
      name: applies
    matchPolicy: Equivalent
    name: binding.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterresourcebindings
      - resourcebindings
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in ["system:serviceaccount:fleet-gate:fleetgate"])
        && !request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:fleet-system"])
        && !(!(request.userInfo.?username.orValue('''') in ["system:serviceaccount:fleet-gate:fleetgate"])
        && !request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:fleet-system"])
        && (request.operation == ''CREATE'' || object.?spec != oldObject.?spec))'
      name: applies
    matchPolicy: Equivalent
    name: binding-edit.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - UPDATE
      resources:
      - clusterresourcebindings
      - resourcebindings
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in []) && !request.userInfo.?groups.orValue([]).exists(g,
        g in ["system:serviceaccounts:fleet-system"]) && !(has(oldObject.metadata.deletionTimestamp)
        || oldObject.metadata.?annotations[?''fleetgate.dev/confirm-deletion''].orValue('''').trim()
        != '''')'
      name: applies
    matchPolicy: Equivalent
    name: placement-delete-guard.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - DELETE
      resources:
      - clusterresourceplacements
      - resourceplacements
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in []) && !request.userInfo.?groups.orValue([]).exists(g,
        g in ["system:serviceaccounts:fleet-system"]) && (has(oldObject.metadata.deletionTimestamp)
        || oldObject.metadata.?annotations[?''fleetgate.dev/confirm-deletion''].orValue('''').trim()
        != '''')'
      name: applies
    matchPolicy: Equivalent
    name: placement-delete.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - DELETE
      resources:
      - clusterresourceplacements
      - resourceplacements
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in ["system:serviceaccount:fleet-gate:fleetgate"])
        && !request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:fleet-system"])
        && !(has(oldObject.metadata.deletionTimestamp) || oldObject.spec.?state.orValue('''')
        == ''Unscheduled'' || oldObject.metadata.?annotations[?''fleetgate.dev/confirm-removal''].orValue('''').trim()
        != '''')'
      name: applies
    matchPolicy: Equivalent
    name: binding-delete-guard.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - DELETE
      resources:
      - clusterresourcebindings
      - resourcebindings
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in ["system:serviceaccount:fleet-gate:fleetgate"])
        && !request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:fleet-system"])
        && (has(oldObject.metadata.deletionTimestamp) || oldObject.spec.?state.orValue('''')
        == ''Unscheduled'' || oldObject.metadata.?annotations[?''fleetgate.dev/confirm-removal''].orValue('''').trim()
        != '''')'
      name: applies
    matchPolicy: Equivalent
    name: binding-delete.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - DELETE
      resources:
      - clusterresourcebindings
      - resourcebindings
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in []) && !request.userInfo.?groups.orValue([]).exists(g,
        g in ["system:serviceaccounts:fleet-system"]) && !(object.metadata.?annotations[?''fleetgate.dev/confirm-removal''].orValue('''').trim()
        != '''')'
      name: applies
    matchPolicy: Equivalent
    name: eviction-guard.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      resources:
      - clusterresourceplacementevictions
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in []) && !request.userInfo.?groups.orValue([]).exists(g,
        g in ["system:serviceaccounts:fleet-system"]) && (object.metadata.?annotations[?''fleetgate.dev/confirm-removal''].orValue('''').trim()
        != '''')'
      name: applies
    matchPolicy: Equivalent
    name: eviction.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      resources:
      - clusterresourceplacementevictions
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in []) && !request.userInfo.?groups.orValue([]).exists(g,
        g in ["system:serviceaccounts:fleet-system"]) && !(request.operation != ''UPDATE''
        || object.metadata.?labels == oldObject.metadata.?labels)'
      name: applies
    matchPolicy: Equivalent
    name: fleet-change-guard.fleetgate.dev
    rules:
    - apiGroups:
      - cluster.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - memberclusters
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in []) && !request.userInfo.?groups.orValue([]).exists(g,
        g in ["system:serviceaccounts:fleet-system"]) && (request.operation != ''UPDATE''
        || object.metadata.?labels == oldObject.metadata.?labels)'
      name: applies
    matchPolicy: Equivalent
    name: fleet-change.fleetgate.dev
    rules:
    - apiGroups:
      - cluster.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - memberclusters
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in ["system:serviceaccount:fleet-gate:fleetgate"])
        && !request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:fleet-system"])'
      name: applies
    matchPolicy: Equivalent
    name: run-status.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - UPDATE
      resources:
      - clusterstagedupdateruns/status
      - stagedupdateruns/status
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in ["system:serviceaccount:fleet-gate:fleetgate"])
        && !request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:fleet-system"])'
      name: applies
    matchPolicy: Equivalent
    name: approval.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      resources:
      - clusterapprovalrequests
      - approvalrequests
      scope: '*'
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - UPDATE
      resources:
      - clusterapprovalrequests/status
      - approvalrequests/status
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: '!(request.userInfo.?username.orValue('''') in ["system:serviceaccount:fleet-gate:fleetgate"])
        && !request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:fleet-system"])'
      name: applies
    matchPolicy: Equivalent
    name: approval-edit.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - UPDATE
      resources:
      - clusterapprovalrequests
      - approvalrequests
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: request.operation == 'CREATE' || (!(request.userInfo.?username.orValue('')
        in []) && !request.userInfo.?groups.orValue([]).exists(g, g in ["system:serviceaccounts:fleet-system"])
        && (object.?spec != oldObject.?spec || object.?data != oldObject.?data))
      name: applies
    matchPolicy: Equivalent
    name: content.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterresourceoverrides
      - resourceoverrides
      scope: '*'
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterresourceenvelopes
      - resourceenvelopes
      scope: '*'
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterresourceplacementdisruptionbudgets
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    - expression: request.operation == 'CREATE' || object.?spec != oldObject.?spec
      name: applies
    matchPolicy: Exact
    name: rollout-policy.fleetgate.dev
    rules:
    - apiGroups:
      - fleetgate.dev
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - rolloutpolicies
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: fleetgate
        namespace: fleet-gate
        path: /validate
        port: 443
    failurePolicy: Fail
    matchConditions:
    - expression: '!(''fleetgate:break-glass'' in request.userInfo.?groups.orValue([]))'
      name: no-break-glass
    matchPolicy: Exact
    name: legacy-version.fleetgate.dev
    rules:
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterstagedupdateruns/status
      - clusterstagedupdateruns
      scope: '*'
    - apiGroups:
      - placement.kubernetes-fleet.io
      apiVersions:
      - v1alpha1
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterstagedupdatestrategies/status
      - clusterstagedupdatestrategies
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10

---
# Source: fleetgate/templates/flow-schema.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: fleetgate
  labels:
    app.kubernetes.io/name: fleetgate
    app.kubernetes.io/version: "0.1.0"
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
            name: system:serviceaccount:fleet-gate:fleetgate
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["fleet-gate"]
          verbs: [get, create, update]
