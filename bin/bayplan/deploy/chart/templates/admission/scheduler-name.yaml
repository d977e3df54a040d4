{{- if and .Values.admission.schedulerName.enabled (not .Values.shadow) -}}
{{- $name := print (include "bayplan.name" .) "-scheduler-name" }}
{{- $version := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
{{- if printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" . | $.Capabilities.APIVersions.Has }}
{{- $version = . }}
{{- end }}
{{- end }}
{{- if not $version }}
{{- fail "admission.schedulerName needs MutatingAdmissionPolicy, which this cluster does not serve: turn on the API server's feature gate of that name and its API version, or tell `helm template` with --api-versions admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" }}
{{- end -}}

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
