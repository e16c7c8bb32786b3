# Errors that are in neither the bank nor the environment. Written for this project, and
# model-labelled. `unrelated` texts are no failure at all, so a retriever should abstain.
reworded:
  timeout:
    - gave up after waiting 60 seconds for an answer
    - "java.net.SocketTimeoutException: Read timed out"
    - the job is taking longer than allowed
    - no answer from the remote host
    - "curl: (28) Operation timed out after 10001 milliseconds"
    - the gateway waited too long for the upstream
    - execution exceeded the maximum duration
  glitch:
    - the peer dropped the connection
    - "http.client.IncompleteRead: 0 bytes read, 218 more expected"
    - received half a reply and then nothing
    - "SyntaxError: Unexpected token < in JSON at position 0"
    - the socket closed unexpectedly
    - the payload arrived scrambled
    - "ChunkedEncodingError: connection broken"
    - premature EOF while reading the response
  outage:
    - our systems are currently down
    - the backend crashed and is rebooting
    - "Cloudflare 521: web server is down"
    - scheduled maintenance in progress, come back later
    - no instances are available to serve this
    - the upstream is unreachable at the moment
    - we are experiencing a service disruption
    - the server is temporarily unable to handle the request
  rate_limit:
    - whoa, too fast! Give it 2 seconds
    - API call quota used up for this minute
    - "SlowDown: please reduce your request rate"
    - you have hit the usage cap; it resets in 3 s
    - burst limit reached
    - request frequency is over the allowed threshold
    - throttling is in effect for your key
    - only 60 calls a minute are allowed
  auth:
    - you have been logged out
    - the bearer credential is no longer good
    - could not authenticate you
    - "jwt.ExpiredSignatureError: Signature has expired"
    - your key was not recognised
    - re-login is needed to continue
    - the session cookie has lapsed
    - bad username or secret
  schema_drift:
    - "'customer_id' is not an accepted property"
    - the input does not conform to the specification
    - this parameter is now called something else
    - "pydantic: extra inputs are not permitted"
    - the payload has the wrong shape
    - "field 'amount' must now be an object"
    - the request could not be validated
    - unsupported argument passed to the function
  gone:
    - this route no longer exists
    - the feature was sunset last year
    - you are not allowed to access this resource
    - nothing was found at this URL
    - the product has been withdrawn
    - "AccessDenied: not authorized to perform this action"
    - v1 of this API is switched off for good
    - the integration was uninstalled
  opaque:
    - it failed
    - "Error: undefined"
    - sorry, we could not do that
    - "status: failure"
    - an exception was thrown
    - the call was unsuccessful
    - error code -1
    - a problem came up
  flagged:
    - these figures may be a few hours old
    - showing the last known value
    - the cache has not been refreshed lately
    - the read replica is behind
    - results might not include recent edits
    - the data could be inconsistent
    - from yesterday's export
    - this value has not been confirmed as current
unrelated:
  for_thresholds:
    - The weather in Lisbon is sunny and warm.
    - Preheat the oven and grease the tin.
    - She won the race by two lengths.
    - Your order ships on Tuesday.
    - A prime has exactly two divisors.
    - The museum opens at nine.
    - Thanks, and have a lovely day!
    - The flight lands in Oslo at noon.
    - Bees pollinate apple trees in spring.
    - Here are three blue shirts in your size.
    - The meeting moved to the second floor.
    - He plays the cello on Sundays.
  for_testing:
    - The cat slept on the windowsill.
    - Add the flour and stir gently.
    - Mount Kenya is an extinct volcano.
    - Two tickets were booked for Friday.
    - The novel has twelve chapters.
    - Good morning, how can I help?
    - Rivers carry silt to the sea.
    - The team scored in the last minute.
    - Her favourite colour is green.
    - The balance is 120 euros.
    - Tomatoes ripen in late summer.
    - We walked along the beach at dusk.
