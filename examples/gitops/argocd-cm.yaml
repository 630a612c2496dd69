# Merge this into Argo CD's own ConfigMap. It binds every Application of that Argo CD.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: fleet-argocd
data:
  # A hub runs no workloads, so by Argo CD's own checks these kinds never become healthy there.
  resource.customizations.health.apps_Deployment: &healthy 'return { status = "Healthy", message = "it runs on the member clusters" }'
  resource.customizations.health.apps_StatefulSet: *healthy
  resource.customizations.health.apps_DaemonSet: *healthy
  resource.customizations.health.batch_Job: *healthy
  resource.customizations.health.autoscaling_HorizontalPodAutoscaler: *healthy
  resource.customizations.health.networking.k8s.io_Ingress: *healthy
  resource.customizations.health.Service: *healthy
  resource.customizations.health.PersistentVolumeClaim: *healthy
  # For runs in Git. For namespaced placements, repeat the entry for StagedUpdateRun.
  resource.customizations.health.placement.kubernetes-fleet.io_ClusterStagedUpdateRun: |
    local conditions = {}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      conditions[condition.type] = condition
    end
    local initialized, progressing, succeeded =
      conditions.Initialized or {}, conditions.Progressing or {}, conditions.Succeeded or {}
    local hold = (obj.metadata.annotations or {})["fleetgate.dev/hold"]

    if succeeded.status == "True" then
      return { status = "Healthy", message = succeeded.message }
    elseif succeeded.status == "False" then
      return { status = "Degraded", message = succeeded.message }
    elseif initialized.status == "False" then
      return { status = "Degraded", message = initialized.message }
    elseif hold then
      -- A policy lifts its own hold, and any other needs a person. Without Lua's string library, this tests the prefix.
      local is_for_policy = hold >= 'policy: policy "' and hold < "policy: policy #"
      return { status = is_for_policy and "Suspended" or "Degraded", message = "held: " .. hold }
    elseif obj.spec.state ~= "Run" then
      return { status = "Suspended", message = "not started, or stopped" }
    elseif progressing.reason == "UpdateRunStuck" then
      return { status = "Degraded", message = progressing.message }
    end
    return { status = "Progressing", message = progressing.message or "waiting for its controller" }
