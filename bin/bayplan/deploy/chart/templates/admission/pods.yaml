{{- if and .Values.admission.identity.enabled (not .Values.shadow) -}}
{{- $name := print (include "bayplan.name" .) "-pods" -}}

apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # All the ways to write a pod's annotations. The server copies those of a Binding onto the pod.
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/status, pods/binding, bindings]
        operations: [CREATE, UPDATE]
  matchConditions:
    # Spares each bind the rules below.
    - name: is-not-the-scheduler
      expression: >-
        request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "bayplan.name" . }}'
  variables:
    {{- include "bayplan.identity.variables" . | nindent 4 }}
    - name: new
      expression: object.metadata.?annotations.orValue({})
    - name: old
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: isNewPod
      expression: request.operation == 'CREATE' && request.kind.kind == 'Pod'
    - name: claims
      expression: >-
        variables.isNewPod && !variables.isController
          ? [variables.new[?'yunikorn.apache.org/user.info'].orValue('')].filter(claim, claim != '')
          : []
    {{- include "bayplan.identity.normalClaims" . | nindent 4 }}
  validations:
    {{- include "bayplan.identity.rules" . | nindent 4 }}
    # To drop it would free a running pod from its user's limits.
    - expression: >-
        variables.isNewPod ||
        variables.new[?'yunikorn.apache.org/user.info'] == variables.old[?'yunikorn.apache.org/user.info']
      reason: Forbidden
      message: the annotation yunikorn.apache.org/user.info is fixed when a pod is created; create the pod again
    # A right, and not a name, so that the daemons of other releases pass too.
    - expression: >-
        ['bayplan.io/charged-queue', 'bayplan.io/charged-partition'].all(key, variables.new[?key] == variables.old[?key])
        || authorizer.group('bayplan.io').resource('charges').check('record').allowed()
      reason: Forbidden
      message: >-
        only the scheduler writes the annotations bayplan.io/charged-queue and bayplan.io/charged-partition;
        choose a new pod's queue with the label bayplan.io/queue
---
{{ include "bayplan.identity.binding" (dict "root" . "name" $name) }}
{{- end }}
