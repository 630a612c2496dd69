{{- /* Roles for people. None is bound here: docs/install.md says how to. */ -}}
{{- $read := list "get" "list" "watch" }}
{{- $group := list "placement.kubernetes-fleet.io" }}
{{- $fleet := list
  (dict "apiGroups" (list "cluster.kubernetes-fleet.io") "resources" (list "memberclusters") "verbs" $read)
  (dict "apiGroups" (list "fleetgate.dev") "resources" (list "rolloutpolicies") "verbs" $read) }}
{{- $overrides := dict "apiGroups" $group "resources" (list "clusterresourceoverrides" "clusterresourceoverridesnapshots") "verbs" $read }}
{{- $roles := dict "fleetgate-fleet-reader" $fleet "fleetgate-fleet-content-reader" (append $fleet $overrides) }}
{{- range $prefix, $name := dict "" "fleetgate" "cluster" "fleetgate-cluster" }}
  {{- $rollouts := list }}
  {{- range list "resourceplacements" "stagedupdatestrategies" "stagedupdateruns" "approvalrequests" "resourcebindings" "schedulingpolicysnapshots" }}
    {{- $rollouts = append $rollouts (print $prefix .) }}
  {{- end }}
  {{- $viewer := list (dict "apiGroups" $group "resources" $rollouts "verbs" $read) }}
  {{- $content := list (print $prefix "resourcesnapshots") "resourceoverrides" "resourceoverridesnapshots" }}
  {{- if $prefix }}
    {{- $viewer = concat $viewer $fleet }}
    {{- $content = concat $content $overrides.resources }}
  {{- end }}
  {{- $reader := append $viewer (dict "apiGroups" $group "resources" $content "verbs" $read) }}
  {{- $release := dict "apiGroups" $group "resources" (list (print $prefix "stagedupdateruns")) "verbs" (list "create" "patch") }}
  {{- $approve := dict "apiGroups" $group "resources" (list (print $prefix "approvalrequests/status")) "verbs" (list "patch") }}
  {{- $_ := set $roles (print $name "-viewer") $viewer }}
  {{- $_ = set $roles (print $name "-releaser") (append $reader $release) }}
  {{- $_ = set $roles (print $name "-approver") (append $reader $approve) }}
{{- end }}
{{- range $name, $rules := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "fleetgate.labels" $ | nindent 4 }}
rules:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
