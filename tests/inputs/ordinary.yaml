# Right: once this is applied and released, 'fleetgate diff -f' of it finds no change, as kubectl diff does.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  creationTimestamp: null
  annotations: {}
spec:
  replicas: 0
  paused: false
  minReadySeconds: 0
  strategy: {}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      creationTimestamp: null
      labels: {app: web, empty: ""}
    spec:
      hostNetwork: false
      nodeSelector: {}
      tolerations: []
      imagePullSecrets: []
      securityContext: {}
      serviceAccountName: web
      containers:
        - name: web
          image: web:1
          imagePullPolicy: IfNotPresent
          args: []
          env:
            - {name: EMPTY, value: ""}
            - {name: LEVEL, value: info}
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1}}}
          ports:
            - {containerPort: 53, name: dns}
            - {containerPort: 53, name: dns-udp, protocol: UDP}
          resources:
            limits: {cpu: 1, memory: 1024Mi}
            requests: {cpu: 0.5, memory: 0.5Gi}
          readinessProbe:
            initialDelaySeconds: 0
            httpGet: {path: /, port: 8080}
          volumeMounts:
            - {name: scratch, mountPath: /tmp, readOnly: false}
            - {name: settings, mountPath: /etc/web, subPath: ""}
      volumes:
        - {name: scratch, emptyDir: {sizeLimit: 1024Mi}}
        - {name: settings, configMap: {name: files, defaultMode: 0644}}
status: {}
---
apiVersion: v1
kind: Service
metadata: {name: web, labels: {}}
spec:
  clusterIP: ""
  selector: {app: web}
  ports:
    - {name: dns, port: 53}
    - {name: dns-udp, port: 53, protocol: UDP, targetPort: dns-udp}
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec:
  clusterIP: None
  publishNotReadyAddresses: false
  ports: [{port: 80}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: files}
binaryData: {}
data:
  empty: ""
  script: "#!/bin/sh\n\techo one \n"
---
apiVersion: v1
kind: Secret
metadata: {name: login}
type: Opaque
stringData: {user: made-up}
data: {empty: "", wrapped: "bWFkZS11\ncA==\n"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
automountServiceAccountToken: false
imagePullSecrets: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: web}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web}
roleRef: {apiGroup: "", kind: Role, name: web}
subjects:
  - {kind: ServiceAccount, name: web, apiGroup: ""}
  - {kind: User, name: on-call}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 3 * * *"
  suspend: false
  concurrencyPolicy: ""
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: run, image: "run:1", resources: {}}]
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
    - type: Container
      max: {cpu: 2}
      default: {cpu: 0.25}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec:
  hard: {pods: 1000, requests.storage: 1024Gi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
  metrics:
    - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1024Mi}}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec:
  podSelector: {}
  ingress: []
  egress: [{ports: [{port: 53}]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 0
  selector:
    matchLabels: {app: web}
