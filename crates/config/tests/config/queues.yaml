checksum: 0123ABCD
partitions:
  - name: Default
    nodesortpolicy:
      type: binpacking
      resourceweights: {vcore: 2.5, nvidia.com/gpu: 4}
    preemption: {enabled: false, quotapreemptionenabled: true}
    placementrules:
      - name: Provided
        filter: {type: deny, users: [ada, bo], groups: ["^guest-"]}
      - name: tag
        value: Namespace
        create: true
        parent: {name: fixed, value: root.Teams}
    limits:
      - limit:
        users: ["*"]
        maxapplications: 50
    queues:
      - name: root
        queues:
          - name: Teams
            parent: true
            submitacl: "ada,bo staff"
            adminacl: " admins"
            maxapplications: 0
            resources:
              guaranteed: {vcore: 1500m, memory: 2 Gi}
              max: {vcore: 10, nvidia.com/gpu: 0}
            childtemplate:
              maxapplications: 3
              properties: {application.sort.policy: fair}
              resources:
                max: {memory: 1G}
          - name: 010
            submitacl: "* "
            properties:
              application.sort.policy: stateaware
              application.sort.priority: Disabled
              priority.policy: FENCE
              priority.offset: -5
              preemption.policy: disabled
              quota.preemption.delay: 1h30m
              cost-centre: 1.10
            queues:
              - name: no
                properties: {preemption.policy: fence, preemption.delay: 5s}
                limits:
                  - limit: interns
                    groups: [interns, "*"]
                    maxresources: {vcore: 2}
