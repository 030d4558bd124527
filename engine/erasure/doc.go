// Package erasure erases one person from every queue and log. It checks the requests, and runs the steps of stored erasures.
// The package of the same name under repository explains those steps.
//
// [Service.Run] starts no goroutine. Every node runs it, and the database lets one node at a time take an erasure's next step.
//
// The value of a request is personal data. It is never logged, and no error quotes it.
package erasure
