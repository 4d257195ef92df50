anchors:
  - &search {key: search-key, headers: {x-team: search}}
  - &ads {key: ads-key, headers: {x-team: ads}}

cases:
  - name: a team alone can use the whole account
    request: *ads
    concurrent: 101
    expect:
      - {count: 100, status: 200}
      - {status: 429, reason: "vendor-account:rpm"}

  - name: a flood from one team leaves another its floor
    steps:
      - request: *search
      - request: *ads
        repeat: 1200
        every: 100ms
        background: true
      - request: *search
        repeat: 120
        every: 1s
        expect:
          status: 200
          metrics:
            llmlimit_used_total{tenant=ads}: 60..180
