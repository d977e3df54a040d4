apiVersion: v2
name: bayplan
description: A Kubernetes scheduler for services, batch and AI work
type: application
version: 0.1.0
appVersion: 0.1.0
# The first release with ValidatingAdmissionPolicy.
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, batch, gang, gpu, queues]
annotations:
  licenses: Apache-2.0
