{{- if and .Values.observe (or .Values.loops .Values.autoRelease) }}
{{- fail "observe changes nothing on the hub, so it cannot be combined with loops or autoRelease" }}
{{- end }}
{{- if and .Values.autoRollback (not (has "staged" .Values.loops)) }}
{{- fail "autoRollback needs loops to include staged" }}
{{- end }}
{{- $endpoints := dig "endpoints" "secretName" "" .Values.AsMap -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fleetgate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- /* A replica is ready before it can lead, so an upgrade gives its cache time to fill. */}}
  minReadySeconds: 30
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "fleetgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fleetgate.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: fleetgate
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 20 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "fleetgate.selector" $ | nindent 14 }}
        {{- end }}
      {{- include "fleetgate.podSettings" . | nindent 6 }}
      containers:
        - name: fleetgate
          {{- include "fleetgate.containerSettings" . | nindent 10 }}
          args:
            - serve
            - "--listen=[::]:9443"
            - "--ops-listen=[::]:8080"
            - --namespace={{ .Release.Namespace }}
            - --log-format={{ .Values.logFormat }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - {{ printf "--trusted-user=%s" (join "," .Values.trustedUsers) | quote }}
            - {{ printf "--trusted-group=%s" (join "," .Values.trustedGroups) | quote }}
            {{- if .Values.observe }}
            - --observe
            {{- end }}
            {{- if .Values.restoring }}
            - --restoring
            {{- end }}
            {{- if .Values.autoRelease }}
            - --auto-release
            {{- end }}
            {{- with .Values.loops }}
            - --loops={{ join "," . }}
            {{- end }}
            {{- range $id, $level := .Values.rules }}
            - {{ printf "--rule=%s=%s" $id $level | quote }}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/fleetgate/tls/tls.crt
            - --tls-key=/etc/fleetgate/tls/tls.key
            {{- if not .Values.tls.certManagerCertificate }}
            - --tls-ca=/etc/fleetgate/tls/ca.crt
            {{- end }}
            {{- end }}
            {{- if .Values.tls.clientCAConfigMap }}
            - --client-ca=/etc/fleetgate/client-ca/ca.crt
            {{- end }}
            {{- if $endpoints }}
            - --endpoints=/etc/fleetgate/endpoints/endpoints.yaml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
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
          {{- $hasOwnVolumes := or .Values.tls.secretName .Values.tls.clientCAConfigMap $endpoints }}
          {{- if or $hasOwnVolumes .Values.extraVolumeMounts }}
          volumeMounts:
            {{- if $endpoints }}
            - name: endpoints
              mountPath: /etc/fleetgate/endpoints
              readOnly: true
            {{- end }}
            {{- if .Values.tls.secretName }}
            - name: tls
              mountPath: /etc/fleetgate/tls
              readOnly: true
            {{- end }}
            {{- if .Values.tls.clientCAConfigMap }}
            - name: client-ca
              mountPath: /etc/fleetgate/client-ca
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if or $hasOwnVolumes .Values.extraVolumes }}
      volumes:
        {{- with $endpoints }}
        - name: endpoints
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with .Values.tls.clientCAConfigMap }}
        - name: client-ca
          configMap:
            name: {{ quote . }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
