// Package web serves a node's operations over HTTP: as a JSON API behind a bearer token, and as a console behind a sign-in.
//
// Each feature has one file that lists its routes, for the API and the console alike. [Server.routes] joins them into
// one table. A group of features has a small type, such as userServer, whose methods are its handlers. [Server] has
// what they share: authentication, auditing, errors and rendering.
//
// Handlers get the node's operations from [Server.as], which redacts what the caller's role may not see.
//
// The subpackages need no Server:
//
//   - route has the types of the route table, and helpers for requests and responses. problem makes their errors.
//   - auth has roles, cookies, tickets and the limit on failed attempts.
//   - apitype has the JSON types that the command line shares.
//   - chart, preview and humanize format data for pages.
//   - sqs serves the SQS browser, and metrics serves Prometheus.
//
// A Go type's name, without the suffix JSON, is the name of its schema in the OpenAPI document.
// Templates are checked only when they run, so search them when you rename a field or a method.
//
// The package starts no goroutines.
package web
