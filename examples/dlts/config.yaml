workers:
  dlts:
    kind: dlts
    url: https://dlts.example.com   # the dashboard; the login and team are the manager's job's
    image: python:3.12
    shared: [{manager: /work, job: /work}]
    folder: /work/tunery
