# All that kvferry needs: decode may dial prefill's `listen` port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kvferry
spec:
  podSelector:
    matchLabels: {app: prefill}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: decode}
      ports:
        - {protocol: TCP, port: 7000}
---
# The engines' own callers. Everything else is refused, on decode too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: engines
spec:
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [prefill, decode]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: router}
      ports:
        - {protocol: TCP, port: 8000}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - {protocol: TCP, port: 9400}
