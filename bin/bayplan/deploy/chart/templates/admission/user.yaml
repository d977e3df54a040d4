{{- /* CEL for the patches that name the caller in the pod or template at this path of `object`, unless it names someone. */}}
{{- define "bayplan.user.patches" -}}
{{- $at := print "dyn(object)" (replace "." ".?" .) }}
{{- $path := print (replace "." "/" .) "/metadata" }}
{{- $key := "'yunikorn.apache.org/user.info'" -}}
{{ if . }}!{{ $at }}.hasValue() || {{ end }}{{ $at }}.?metadata.?annotations[?{{ $key }}].orValue('') != '' ? [] :
{{ $at }}.?metadata.?annotations.hasValue()
  ? [JSONPatch{op: 'add', path: '{{ $path }}/annotations/' + jsonpatch.escapeKey({{ $key }}), value: variables.claim}] :
{{ $at }}.?metadata.hasValue()
  ? [JSONPatch{op: 'add', path: '{{ $path }}/annotations', value: { {{- $key }}: variables.claim}}]
  : [JSONPatch{op: 'add', path: '{{ $path }}', value: {'annotations': { {{- $key }}: variables.claim}}}]
{{- end }}

{{- if and .Values.admission.identity.write (not .Values.shadow) -}}
{{- $name := print (include "bayplan.name" .) "-user" }}
{{- $version := include "bayplan.mutatingVersion" (dict "root" . "value" "admission.identity.write") }}
{{- $workloads := concat (.Files.Get "files/workloads.yaml" | fromYamlArray) .Values.admission.identity.extraWorkloads -}}

apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    # Only what is new: to change a template would roll its pods out.
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      {{- range $workloads }}
      - {apiGroups: [{{ quote .group }}], apiVersions: ["*"], resources: [{{ quote .resource }}], operations: [CREATE]}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  matchConditions:
    # A controller copies its workload's template. The Deployment controller would disown a ReplicaSet that differs.
    - name: is-no-controller
      expression: >-
        !(request.userInfo.username in {{ include "bayplan.identity.controllers" . }})
  variables:
    {{- include "bayplan.identity.caller" . | nindent 4 }}
    - name: claim
      expression: >-
        '{"user":' + variables.user + ',"groups":[' + variables.groups.join(',') + ']}'
    - name: resource
      expression: request.resource.?group.orValue('') + '/' + request.resource.resource
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          {{- range $workload := $workloads }}
          {{- range .templates }}
          {{- if not (regexMatch `[\[*]` .) }}
          (variables.resource != '{{ $workload.group }}/{{ $workload.resource }}' ? [] :
            {{- include "bayplan.user.patches" (print "." .) | nindent 12 }}) +
          {{- end }}
          {{- end }}
          {{- end }}
          (variables.resource != '/pods' ? [] :
            {{- include "bayplan.user.patches" "" | nindent 12 }})
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
