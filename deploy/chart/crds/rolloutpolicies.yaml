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
                  Who may approve, and where an approval is required. A gate takes one approval,
                  from one person who meets every entry that covers it.
                items:
                  properties:
                    allowStarter:
                      description: >-
                        Whether whoever created the run, or last started or resumed it, may approve it.
                        False by default.
                      type: boolean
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
                        from:
                          description: "\"Fri 16:00\" for every week, or \"2026-12-24 00:00\" for once."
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
                  Refuses to delete a placement that is on protected clusters, or during a
                  freeze, unless it has the annotation fleetgate.dev/confirm-removal.
                type: boolean
              rollback:
                description: What a rollback may do. Needs fleetgate's staged loop.
                properties:
                  skipGates:
                    description: >-
                      A run that only restores a release which succeeded passes approvals, timed
                      waits and this policy's freezes. It still waits for an approval that another policy
                      covers.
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
