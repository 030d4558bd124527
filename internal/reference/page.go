package reference

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

// A block's name is a device's type, which is also the heading that it stands under, or one of these.
const (
	indexBlock  = "index"
	policyBlock = "policy"
)

var block = regexp.MustCompile(`(?s)<!-- generated: (\S+) -->\n.*?<!-- end -->`)

// Fill returns the pages, by file name, with each block between
// "<!-- generated: NAME -->" and "<!-- end -->" written anew. Every kind needs one.
func Fill(pages map[string]string, kinds []devices.Kind) (map[string]string, error) {
	queue, branch := config.DefaultQueue(), config.DefaultBranch()
	kinds = append(slices.Clone(kinds),
		devices.Kind{Type: config.QueueType, Role: "queue", Summary: "Stores messages, and hands them on in order.", NewConfig: func() any { return &queue }},
		devices.Kind{Type: config.BranchType, Role: devices.RoleProcessor, Summary: "Hands the message to other queues.", NewConfig: func() any { return &branch }})
	slices.SortFunc(kinds, func(a, b devices.Kind) int { return strings.Compare(a.Type, b.Type) })

	homes := map[string]string{}
	for name, text := range pages {
		for _, match := range block.FindAllStringSubmatch(text, -1) {
			homes[match[1]] = name
		}
	}
	blocks := map[string]string{
		indexBlock:  "| Type | Role | Does |\n|---|---|---|\n",
		policyBlock: Table(&config.Policy{Timeout: config.DefaultTimeout}),
	}
	for _, kind := range kinds {
		blocks[kind.Type] = Table(kind.NewConfig())
		blocks[indexBlock] += fmt.Sprintf("| [`%[1]s`](%s#%[1]s) | %[3]s | %s |\n", kind.Type, homes[kind.Type], kind.Role, kind.Summary)
	}

	var faults []error
	for _, name := range slices.Sorted(maps.Keys(blocks)) {
		if homes[name] == "" {
			faults = append(faults, fmt.Errorf("no page has the block <!-- generated: %s -->", name))
		}
	}
	filled := map[string]string{}
	for name, text := range pages {
		filled[name] = block.ReplaceAllStringFunc(text, func(old string) string {
			subject := block.FindStringSubmatch(old)[1]
			if blocks[subject] == "" {
				faults = append(faults, fmt.Errorf("%s has a block for %s, which is no device", name, subject))
			}
			return fmt.Sprintf("<!-- generated: %s -->\n%s<!-- end -->", subject, blocks[subject])
		})
	}
	return filled, errors.Join(faults...)
}
