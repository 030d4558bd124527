// Package apitype has the JSON types of the API that both the server and the command line use.
//
// A type's name, with a small first letter, is the name of its schema in the OpenAPI document.
// Package route lists the exceptions.
package apitype

// A Problem is an error as the caller sees it, in the format of RFC 9457.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Findings are the mistakes in the channel files that prevented a reload.
	Findings []string `json:"findings,omitempty"`
	// Risks are the effects of a refused reload that must be confirmed.
	Risks []string `json:"risks,omitempty"`
	// TakenBy and MaybeTakenBy are set when a synchronous queue fails a message. They name the destinations that
	// received it, or may have.
	TakenBy      []string `json:"taken_by,omitempty"`
	MaybeTakenBy []string `json:"maybe_taken_by,omitempty"`
}

// Error returns the problem's detail.
func (p Problem) Error() string { return p.Detail }
