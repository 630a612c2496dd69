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
