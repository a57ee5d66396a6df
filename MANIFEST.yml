title: gr-pucg
version: 0.3.0
brief: Least-squares equalizers and adaptive filters that run faster than LMS
tags:
  - sdr
  - equalizer
  - adaptive filter
  - system identification
  - education
author:
  - The gr-pucg project
copyright_owner:
  - The gr-pucg project
license: GPL-3.0-or-later
gr_supported_version:
  - "3.10"
description: |-
  Partial-update conjugate-gradient adaptive filters: an equalizer that follows fading, carrier and
  clock, burst and packet receivers, system identification and echo cancellation,
  with labs and a reproduction of Xie and Bose (2011).
file_format: 1
