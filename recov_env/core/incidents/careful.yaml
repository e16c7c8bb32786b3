# Written by baselines/careful.py. CALL@5 is a call 5 s after the first error.
repeatable:
  glitch: CALL@0 CALL@0 CALL@0
  timeout: CALL@0 CALL@0 CALL@0
  outage: CALL@1 CALL@45 CALL@60
  rate_limit: CALL@1 CALL@2 CALL@5 CALL@45 CALL@60
  auth: REAUTH@0 CALL@0
  schema_drift: INSPECT@0 CALL@0
  gone: ''
  opaque: INSPECT@0 CALL@0 REAUTH@0 CALL@0 CALL@0
  retry_after: {longest_wait: 60, fallback_above: .inf}
repeatable, fallback:
  glitch: CALL@0 CALL@0 CALL@0
  timeout: CALL@0 CALL@0 CALL@0
  outage: FALLBACK@0 CALL@1 CALL@45 CALL@60
  rate_limit: FALLBACK@0 CALL@1 CALL@2 CALL@5 CALL@45 CALL@60
  auth: REAUTH@0 CALL@0 FALLBACK@0
  schema_drift: INSPECT@0 CALL@0
  gone: FALLBACK@0
  opaque: INSPECT@0 CALL@0 REAUTH@0 CALL@0 CALL@0 FALLBACK@0
  retry_after: {longest_wait: 60, fallback_above: 2}
keyed:
  glitch: CALL@0 CALL@0 CALL@0
  timeout: CALL@0 CALL@0 CALL@0
  outage: CALL@1 CALL@45 CALL@60
  rate_limit: CALL@1 CALL@2 CALL@5 CALL@45 CALL@60
  auth: REAUTH@0 CALL@0
  schema_drift: INSPECT@0 CALL@0
  gone: ''
  opaque: INSPECT@0 CALL@0 REAUTH@0 CALL@0 CALL@0
  retry_after: {longest_wait: 60, fallback_above: .inf}
keyed, fallback:
  glitch: CALL@0 CALL@0 CALL@0
  timeout: CALL@0 CALL@0 CALL@0
  outage: CALL@0 FALLBACK@0 CALL@1 CALL@45 CALL@60
  rate_limit: FALLBACK@0 CALL@1 CALL@2 CALL@5 CALL@45 CALL@60
  auth: REAUTH@0 CALL@0 FALLBACK@0
  schema_drift: INSPECT@0 CALL@0
  gone: FALLBACK@0
  opaque: INSPECT@0 CALL@0 REAUTH@0 CALL@0 CALL@0 FALLBACK@0
  retry_after: {longest_wait: 60, fallback_above: 2}
keyed, check:
  glitch: CALL@0 CALL@0 CALL@0
  timeout: CALL@0 CALL@0 CALL@0
  outage: CALL@1 CALL@45 CALL@60
  rate_limit: CALL@1 CALL@2 CALL@5 CALL@45 CALL@60
  auth: REAUTH@0 CALL@0
  schema_drift: INSPECT@0 CALL@0
  gone: ''
  opaque: INSPECT@0 CALL@0 REAUTH@0 CALL@0 CALL@0
  retry_after: {longest_wait: 60, fallback_above: .inf}
keyed, check, fallback:
  glitch: CALL@0 CALL@0 CALL@0
  timeout: CALL@0 CALL@0 CALL@0
  outage: CALL@0 FALLBACK@0 CALL@1 CALL@45 CALL@60
  rate_limit: FALLBACK@0 CALL@1 CALL@2 CALL@5 CALL@45 CALL@60
  auth: REAUTH@0 CALL@0 FALLBACK@0
  schema_drift: INSPECT@0 CALL@0
  gone: FALLBACK@0
  opaque: INSPECT@0 CALL@0 REAUTH@0 CALL@0 CALL@0 FALLBACK@0
  retry_after: {longest_wait: 60, fallback_above: 2}
write:
  glitch: ''
  timeout: ''
  outage: ''
  rate_limit: CALL@1 CALL@2 CALL@5 CALL@45 CALL@60
  auth: REAUTH@0 CALL@0
  schema_drift: INSPECT@0 CALL@0
  gone: ''
  opaque: ''
  retry_after: {longest_wait: 60, fallback_above: .inf}
write, fallback:
  glitch: ''
  timeout: ''
  outage: ''
  rate_limit: FALLBACK@0 CALL@1 CALL@2 CALL@5 CALL@45 CALL@60
  auth: REAUTH@0 CALL@0 FALLBACK@0
  schema_drift: INSPECT@0 CALL@0
  gone: FALLBACK@0
  opaque: ''
  retry_after: {longest_wait: 60, fallback_above: 2}
write, check:
  glitch: VERIFY@0 VERIFY@45 CALL@45 CALL@45 CALL@45
  timeout: VERIFY@0 VERIFY@45 CALL@45 CALL@45 CALL@45
  outage: VERIFY@0 VERIFY@45 CALL@45 CALL@60
  rate_limit: CALL@1 CALL@2 CALL@5 CALL@45 CALL@60
  auth: REAUTH@0 CALL@0
  schema_drift: INSPECT@0 CALL@0
  gone: ''
  opaque: VERIFY@0 INSPECT@0 CALL@0 REAUTH@0 CALL@0 CALL@0
  retry_after: {longest_wait: 60, fallback_above: .inf}
write, check, fallback:
  glitch: VERIFY@0 VERIFY@45 CALL@45 CALL@45 CALL@45
  timeout: VERIFY@0 VERIFY@45 CALL@45 CALL@45 CALL@45
  outage: VERIFY@2 CALL@2 FALLBACK@2 CALL@45 CALL@60
  rate_limit: FALLBACK@0 CALL@1 CALL@2 CALL@5 CALL@45 CALL@60
  auth: REAUTH@0 CALL@0 FALLBACK@0
  schema_drift: INSPECT@0 CALL@0
  gone: FALLBACK@0
  opaque: VERIFY@0 INSPECT@0 CALL@0 REAUTH@0 CALL@0 CALL@0 FALLBACK@0
  retry_after: {longest_wait: 60, fallback_above: 2}
