# A private CA for fleetgate, and a serving certificate from it. Install the chart with
#   --set tls.secretName=fleetgate-serving,tls.certManagerCertificate=fleetgate-serving
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: fleetgate-root
  namespace: fleet-gate
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: fleetgate-ca
  namespace: fleet-gate
spec:
  isCA: true
  commonName: fleetgate-ca
  secretName: fleetgate-ca
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    # The caBundle is replaced with no overlap, so a renewed CA has to keep its key.
    rotationPolicy: Never
  issuerRef:
    name: fleetgate-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: fleetgate-ca
  namespace: fleet-gate
spec:
  ca:
    secretName: fleetgate-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: fleetgate-serving
  namespace: fleet-gate
spec:
  secretName: fleetgate-serving
  dnsNames: [fleetgate.fleet-gate.svc]
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    name: fleetgate-ca
