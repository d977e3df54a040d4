apiVersion: v1
kind: Service
metadata:
  name: {{ include "bayplan.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
spec:
  # It lists the replicas and balances nothing: a standby's answers are not the leader's.
  clusterIP: None
  # A replica that is not ready is the one whose metrics matter.
  publishNotReadyAddresses: true
  selector: {{- include "bayplan.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.http.port }}, targetPort: http, appProtocol: {{ include "bayplan.scheme" . }}}
