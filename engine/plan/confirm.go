package plan

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sluice-engine/sluice/engine/errs"
)

// valuesKey keeps the digest of a node's secrets from being used to guess them.
var valuesKey = sync.OnceValue(rand.Text)

// A previewID identifies what a preview showed. Its text is [Summary.Plan].
type previewID struct {
	// files covers the files' text and how they differ from what runs. It is the same on a node in the same state.
	files string
	// node identifies the node. values covers the variables and secrets that were filled in, and only that node can check it.
	node, values string
	// risks has the keys of the risks.
	risks []string
}

func (p *Plan) previewID() previewID {
	files := sha256.New()
	values := hmac.New(sha256.New, []byte(valuesKey()))
	for _, c := range p.Channels {
		var was string
		if c.old != nil {
			was = c.old.MaskedText
		}
		fmt.Fprintf(files, "%q %q %q %t\n", c.File.Name, c.File.MaskedText, was, c.Unchanged)
		fmt.Fprintf(values, "%x\n", c.File.InputDigest)
	}
	for _, c := range p.Removed {
		fmt.Fprintf(files, "%q\n", c.Name)
	}
	return previewID{
		files: fmt.Sprintf("%.8x", files.Sum(nil)), values: fmt.Sprintf("%.6x", values.Sum(nil)),
		node: fmt.Sprintf("%.3x", sha256.Sum256([]byte(p.node))), risks: Keys(p.Risks()),
	}
}

func (id previewID) String() string {
	return strings.Join(append([]string{id.files, id.node, id.values}, id.risks...), "-")
}

// A Confirmation is what an operator has seen and accepted of a reload.
type Confirmation struct {
	// Force confirms the risks: those that the preview listed, or any if there was no preview.
	Force bool
	// Plan is the ID of a preview, or empty. The reload is refused if it would do anything else.
	Plan string
	// AllNodes says that the other nodes are to reload too.
	AllNodes bool
}

// Check verifies that the plan is the one that was previewed, and accepts the risks that are confirmed.
func (p *Plan) Check(o Confirmation) error {
	if o.Plan == "" {
		if o.Force {
			p.confirmed = Keys(p.hazards)
		}
		return nil
	}
	parts := strings.Split(o.Plan, "-")
	if len(parts) < 3 {
		return errs.New(errs.ErrInvalid, "%.64q is not a plan; give the one that a dry run returned", o.Plan)
	}
	shown := previewID{files: parts[0], node: parts[1], values: parts[2], risks: parts[3:]}
	now := p.previewID()
	switch {
	case shown.node != now.node && !o.AllNodes:
		return errs.New(errs.ErrConflict, "nothing has changed, since the preview was of another node, "+
			"and this request reached %q; use that node's own address, or reload all nodes", p.node)
	case shown.files != now.files, shown.node == now.node && shown.values != now.values:
		return errs.New(errs.ErrConflict, "nothing has changed, since the channel files, their secrets or the running channels "+
			"are no longer what the preview showed; preview the reload again")
	}
	if o.Force {
		p.confirmed = shown.risks
	}
	return nil
}

// A Request is what one node sends to the others when it asks them to reload.
type Request struct {
	// Versions has the version of each of its channel files, and Removed the names of the channels that it has removed.
	Versions map[string]string `json:"versions"`
	Removed  []string          `json:"removed"`
	// Previewed says that no other change may be made.
	Previewed bool `json:"previewed"`
	// Force confirms every risk of these changes, and Confirmed some.
	Force     bool     `json:"force"`
	Confirmed []string `json:"confirmed"`
}

// Request returns what to ask of the other nodes, once the plan has been carried out.
func (p *Plan) Request(o Confirmation) Request {
	request := Request{Versions: map[string]string{}, Previewed: o.Plan != "", Force: o.Force && o.Plan == "", Confirmed: p.confirmed}
	for _, c := range p.Channels {
		request.Versions[c.File.Name] = c.File.Version
	}
	for _, c := range p.Removed {
		request.Removed = append(request.Removed, c.Name)
	}
	return request
}

// CheckRequest applies the asking node's confirmation only to the changes that it has seen.
func (p *Plan) CheckRequest(request Request) error {
	var unseen []string
	for _, c := range p.Channels {
		if (!c.Unchanged || c.Assessed) && request.Versions[c.File.Name] != c.File.Version {
			unseen = append(unseen, c.File.Name)
		}
	}
	for _, c := range p.Removed {
		if !slices.Contains(request.Removed, c.Name) {
			unseen = append(unseen, c.Name)
		}
	}
	switch {
	case unseen != nil && request.Previewed:
		return errs.New(errs.ErrConflict, "nothing has changed, since this node's files would change %s in a way "+
			"that the preview did not show; preview the reload on this node", strings.Join(unseen, ", "))
	case unseen != nil:
	case request.Force:
		p.confirmed = Keys(p.hazards)
	default:
		p.confirmed = request.Confirmed
	}
	return nil
}
