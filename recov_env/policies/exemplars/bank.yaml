# Failures and their recoveries, written for this project and model-labelled.
# `recovery` lists the actions to try, in order. docs/studies.md describes the format.
version: 1
exemplars:
  - class: tool_hallucination
    fault: gone
    advice: the tool is gone. Use the backup, or give up.
    recovery: [fallback]
    failures:
      - 404 Not Found
      - 410 Gone
      - the endpoint does not exist
      - this API has been shut down and will not return
      - the method is deprecated and was removed
      - the service has reached its end of life
      - operation not implemented or no longer supported
      - the resource was permanently deleted
      - "UNIMPLEMENTED: unknown method"
      - "UndefinedFunction: the stored function does not exist"
      - "NotFoundError: cannot find the requested path"
      - this tool has been retired and is no longer offered
      - "ResourceNotFoundException: the service was taken down permanently"
  - class: tool_hallucination
    fault: unknown_tool
    advice: no such tool was offered. Call the step's own tool.
    recovery: [call]
    failures:
      - unknown tool 'lookup'; did you mean 'look_up'?
      - "unknown tool 'search'; allowed: wait, finish, give_up"
      - that name is not in the list of tools

  - class: argument_hallucination
    fault: schema_drift
    advice: the schema changed. Inspect it, then call.
    recovery: [inspect, call]
    failures:
      - 400 Bad Request
      - 422 Unprocessable Entity
      - the request body failed schema validation
      - missing required parameter
      - unrecognized field in the payload
      - INVALID_ARGUMENT, the field was renamed
      - the function signature has changed
      - column not found in the table
      - the request uses an outdated format; upgrade to the new version
      - expected an integer but got a string
      - "TypeError: takes no keyword argument of that name"
      - "ValidationException: one or more parameter values are invalid"
      - additional properties are not allowed
      - wrong number or types of arguments in the call
      - "BadRequestError: the input is badly structured for this API version"
  - class: argument_hallucination
    fault: bad_arguments
    advice: the arguments were wrong. Copy them from the task or the last result.
    recovery: [call]
    failures:
      - "the tool was not run: that value is not what the task needs"
      - "the tool was not run: the arguments must be a JSON object"
      - "the tool was not run: an argument is missing"

  - class: invalid_invocation
    fault: auth
    advice: the credentials expired. Reauth, then call.
    recovery: [reauth, call]
    failures:
      - 401 Unauthorized
      - the token has expired
      - invalid API key
      - authentication required, log in and retry
      - UNAUTHENTICATED, the request has no valid credentials
      - your session has ended
      - password authentication failed for this user
      - the OAuth grant must be refreshed
      - the signature could not be verified
      - "InvalidClientTokenId: the security credentials are invalid"
      - "AuthError: cannot confirm your identity, sign in"
      - the login has timed out and must be renewed
      - incorrect password or access key
  - class: invalid_invocation
    fault: gone
    advice: access is denied for good. Use the backup, or give up.
    recovery: [fallback]
    failures:
      - 403 Forbidden
      - permission denied
      - your plan does not allow this operation
      - the account is blocked from this service
      - insufficient privileges
      - "PERMISSION_DENIED: the caller lacks the right to use this"
      - access to this method has been revoked
      - the policy forbids this user from the operation

  - class: partial_execution
    fault: timeout
    advice: a timeout. Verify a write, and call anything else again.
    recovery: [verify, call, verify, call, verify, fallback]
    failures:
      - the request timed out
      - 504 Gateway Time-out
      - 408, the server gave up waiting
      - DEADLINE_EXCEEDED
      - no response was received from the host
      - the call hung and never returned
      - the upstream took too long to answer
      - socket read timeout
      - the statement was cancelled at its time limit
      - asyncio.TimeoutError
      - "ConnectTimeout: the host did not respond in time"
      - still waiting for a reply when the time ran out
      - the remote service is unresponsive
      - the server did not respond
      - "QueryCanceled: the query ran for too long"
  - class: partial_execution
    fault: glitch
    advice: a glitch, and nothing happened. Call again.
    recovery: [call, call, call, fallback]
    failures:
      - the connection was reset
      - broken pipe
      - the remote end closed the connection abruptly
      - the network connection dropped
      - the TLS handshake was interrupted
      - the stream was aborted, packets were lost
      - "ProtocolError: connection aborted in mid-request"
      - ECONNRESET
      - "OperationalError: lost the connection during the query"
      - the stream was reset by the other side

  - class: output_hallucination
    fault: glitch
    advice: a garbled reply, and nothing happened. Call again.
    recovery: [call, call, call, fallback]
    failures:
      - the response is not valid JSON
      - unexpected end of input while parsing the reply
      - the response body was truncated
      - corrupt data received, checksum mismatch
      - malformed response, could not decode it
      - "DecodeError: a bad frame was received and dropped"
      - the reply was cut short, with fewer bytes than announced
      - the message was damaged on the way
  - class: output_hallucination
    fault: flagged
    advice: the result may be stale. Verify it.
    recovery: [verify]
    failures:
      - this result may be stale
      - cached copy, possibly outdated
      - replication lag, the value might be old
      - the latest updates may not be reflected
      - eventually consistent read
      - last synchronised some time ago
      - the accuracy of this data is unverified
      - partial results while reindexing
      - served from an older snapshot
      - running in degraded mode, so the answer may be incomplete
      - the value may have changed since it was read
      - the age of this record is not known

  - class: invalid_intermediate_reasoning
    fault: out_of_order
    advice: that step is not due. Call the next step's tool.
    recovery: [call]
    failures:
      - "it was not run: the next step is another tool"
      - "it was not run: it is not what the task needs now"
      - "it was not run: no step is left"
  - class: invalid_intermediate_reasoning
    fault: no_call
    advice: the reply had no call. Call the step's tool.
    recovery: [call]
    failures:
      - no tool call was found. Reply with one
      - the reply could not be read as an action
  - class: invalid_intermediate_reasoning
    fault: opaque
    advice: the cause is unknown. Call once more, then inspect, then reauth.
    recovery: [call, fallback, inspect, call, reauth, call]
    failures:
      - an error occurred
      - unknown error
      - the request failed, no reason given
      - oops, that did not work
      - unhandled exception with an empty message
      - the process returned a non-zero exit code
      - "success: false"
      - UNKNOWN status, without a description
      - "RuntimeError: failed"
      - something unexpected happened
      - the tool was unable to do it
      - a generic failure with no further information

  - class: re_entrant_failure
    fault: outage
    advice: an outage. Use the backup, or wait and call again.
    recovery: [fallback, wait, call, wait, call, wait, call]
    failures:
      - 503 Service Temporarily Unavailable
      - 500, the server hit an internal error
      - 502 Bad Gateway
      - the service is down for maintenance
      - UNAVAILABLE, no healthy backends
      - the server is overloaded or starting up
      - we are having an outage and will be back shortly
      - connection refused, the host is offline
      - the cluster is recovering from a crash
      - "OperationalError: the database system is shutting down"
      - "InternalServerError: the provider is having trouble, try later"
      - the site cannot be reached for now
      - all servers in the pool are unhealthy
      - the node is restarting after an incident
  - class: re_entrant_failure
    fault: rate_limit
    advice: a rate limit. Wait out its seconds, or use the backup.
    recovery: [fallback, wait, call, wait, call, wait, call]
    failures:
      - 429 Too Many Requests
      - rate limit exceeded, retry after 2 seconds
      - the request was throttled
      - RESOURCE_EXHAUSTED, quota exceeded
      - you are sending requests too quickly
      - the limit of calls per minute was reached
      - back off for 3 s before the next request
      - "ThrottlingException: rate exceeded"
      - you have used your allowance of requests for this period
      - too much traffic from this client, wait a moment
      - ProvisionedThroughputExceededException
