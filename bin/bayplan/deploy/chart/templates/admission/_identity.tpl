{{/*
The rule for the user annotation, shared by the policies for pods and for templates. Each defines `variables.claims`,
the texts that a request brings in.

CEL cannot parse JSON. So a claim must be in a subset of JSON that can be read in only one way: the keys "user" and
"groups" at most once each, no others, and no escape but \\. Every quotation mark then begins or ends a string, and
names are compared as they are written.
*/}}
{{- define "bayplan.identity.rules" -}}
{{- $space := `[ \t\r\n]*` }}
{{- $string := `"(?:[^"\\\x00-\x1f]|\\\\)*"` }}
{{- $comma := print $space "," $space }}
{{- $colon := print $space ":" $space }}
{{- $user := print `"user"` $colon $string }}
{{- $groups := print `"groups"` $colon `(?:null|\[` $space `(?:` $string `(?:` $comma $string `)*)?` $space `\])` }}
{{- $claim := print `^` $space `\{` $space `(?:` $user `(?:` $comma $groups `)?|` $groups $comma $user `)` $space `\}` $space `$` -}}
- expression: >-
    variables.claims.all(claim, claim.matches(r'{{ $claim }}'))
  reason: Invalid
  message: >-
    the annotation yunikorn.apache.org/user.info must look like {"user": "ada", "groups": ["staff"]},
    with no other key, no key twice, and no escape but \\
- expression: >-
    variables.claims.all(claim, claim.find(r'{{ $user }}').endsWith(variables.user))
  reason: Forbidden
  messageExpression: >-
    'the annotation yunikorn.apache.org/user.info names another user than ' + variables.user +
    '; write that name, or leave the annotation out'
- expression: >-
    variables.claims.all(claim, claim.findAll(r'{{ $groups }}').all(member,
      member.substring(size('"groups"')).findAll(r'{{ $string }}').all(group, group in variables.groups)))
  reason: Forbidden
  messageExpression: >-
    'the annotation yunikorn.apache.org/user.info names a group that ' + variables.user +
    ' is not in; `kubectl auth whoami` lists those that it may name'
{{- end }}

{{/* The caller's names, as JSON writes them. */}}
{{- define "bayplan.identity.variables" -}}
- name: user
  expression: >-
    '"' + request.userInfo.username.replace(r'\', r'\\').replace('"', r'\"') + '"'
- name: groups
  expression: >-
    request.userInfo.?groups.orValue([]).map(group, '"' + group.replace(r'\', r'\\').replace('"', r'\"') + '"')
- name: isController
  {{- $controllers := list "system:kube-controller-manager" }}
  {{- range list "cronjob" "daemon-set" "deployment" "job" "replicaset" "replication" "statefulset" }}
  {{- $controllers = append $controllers (printf "system:serviceaccount:kube-system:%s-controller" .) }}
  {{- end }}
  expression: >-
    request.userInfo.username in {{ concat $controllers .Values.admission.identity.extraControllers | toJson }}
{{- end }}

{{- define "bayplan.identity.binding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels: {{- include "bayplan.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: {{ toJson .root.Values.admission.identity.actions }}
{{- end }}
