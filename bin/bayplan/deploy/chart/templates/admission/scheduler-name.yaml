{{- if and .Values.admission.schedulerName.enabled (not .Values.shadow) -}}
{{- $name := print (include "bayplan.name" .) "-scheduler-name" }}
{{- $version := include "bayplan.mutatingVersion" (dict "root" . "value" "admission.schedulerName") -}}

apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: bayplan.io/scheduler, operator: In, values: {{ toJson .Values.scheduler.names }}}
        # The cluster's own pods, and Bayplan's below, must start while Bayplan is down.
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [bayplan]}
  matchConditions:
    # The server has filled in the default by now, so a pod that names it is moved too.
    - name: is-for-the-default-scheduler
      expression: object.spec.schedulerName == 'default-scheduler' && object.spec.?nodeName.orValue('') == ''
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'replace', path: '/spec/schedulerName', value: namespaceObject.metadata.labels['bayplan.io/scheduler']}]
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
