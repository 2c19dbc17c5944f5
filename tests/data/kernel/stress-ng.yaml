---
system-info:
      stress-ng-version: 0.15.06
      run-by: user
      date-yyyy-mm-dd: 2027:01:02
      time-hh-mm-ss: 06:40:28
      epoch-secs: 1798872028
      hostname: host
      sysname: Linux
      nodename: host
      release: 6.1.0
      version: '#1 SMP PREEMPT_DYNAMIC Tue Jan  1 00:00:00 UTC 1980'
      machine: x86_64
      compiler: 'gcc 12.2.0'
      uptime: 3868
      totalram: 25273536512
      freeram: 23574368256
      sharedram: 16216064
      bufferram: 16252928
      totalswap: 0
      freeswap: 0
      pagesize: 4096
      cpus: 2
      cpus-online: 2
      ticks-per-second: 100

metrics:
    - stressor: pipe
      bogo-ops: 124191
      bogo-ops-per-second-usr-sys-time: 341999.603450
      bogo-ops-per-second-real-time: 124082.546579
      wall-clock-time: 1.000874
      user-time: 0.047316
      system-time: 0.315816
      cpu-usage-per-instance: 36.281488
      max-rss: 2424
      mb-per-sec-pipe-write-rate: 60.667807

times:
      run-time: 1.012490
      available-cpu-time: 2.024979
      user-time: 0.040000
      system-time: 0.310000
      total-time: 0.350000
      user-time-percent: 1.975329
      system-time-percent: 15.308800
      total-time-percent: 17.284129
      load-average-1-minute: 2.812988
      load-average-5-minute: 3.135742
      load-average-15-minute: 3.489746
...
