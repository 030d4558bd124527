package reference

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

// channelSchema is the part of the JSON Schema of channel files that the page uses.
type channelSchema struct {
	Description string
	Required    []string
	Properties  map[string]struct{ Description string }
	Definitions map[string]channelSchema
}

// Settings returns the page with the keys of a channel file and of every device type.
func Settings(kinds []devices.Kind) (string, error) {
	var schema channelSchema
	err := json.Unmarshal(config.Loader{Kinds: kinds}.Schema(), &schema)
	if err != nil {
		return "", fmt.Errorf("reading the schema of channel files: %w", err)
	}
	kinds = withEngineKinds(kinds)
	summary := func(kind devices.Kind) string { return escape(schema.Definitions["type-"+kind.Type].Description) }

	page := newPage("Settings")
	page.WriteString("\n| Type | Role | Does |\n|---|---|---|\n")
	for _, kind := range kinds {
		fmt.Fprintf(page, "| [`%[1]s`](#%[1]s) | %[2]s | %[3]s |\n", kind.Type, kind.Role, summary(kind))
	}
	fmt.Fprintf(page, "\n## Channel\n\n%s", keysTable(schema))
	page.WriteString("\nA top-level key that begins with `x-` is ignored, and can hold YAML anchors.\n")
	fmt.Fprintf(page, "\n## A table's file\n\n%s", settingsTable(new(config.TableFile)))
	fmt.Fprintf(page, "\n## Every device\n\n%s", keysTable(schema.Definitions["device"]))
	fmt.Fprintf(page, "\n## Every device except sources and queues\n\n%s", settingsTable(&config.Policy{Timeout: config.DefaultTimeout}))
	for _, kind := range kinds {
		fmt.Fprintf(page, "\n## %s\n\n%s\n\n%s", kind.Type, summary(kind), settingsTable(kind.NewConfig()))
	}
	return page.String(), nil
}

// withEngineKinds adds the queue and the branch, which the engine implements itself, and sorts by type.
func withEngineKinds(kinds []devices.Kind) []devices.Kind {
	queue := config.DefaultQueue()
	branch := config.DefaultBranch()
	all := append(slices.Clone(kinds),
		devices.Kind{Type: config.QueueType, Role: "queue", NewConfig: func() any { return &queue }},
		devices.Kind{Type: config.BranchType, Role: devices.RoleProcessor, NewConfig: func() any { return &branch }})
	slices.SortFunc(all, func(a, b devices.Kind) int { return strings.Compare(a.Type, b.Type) })
	return all
}

// keysTable lists the keys of one mapping in the schema.
func keysTable(mapping channelSchema) string {
	var table strings.Builder
	table.WriteString("| Key | Required | Meaning |\n|---|---|---|\n")
	for _, key := range slices.Sorted(maps.Keys(mapping.Properties)) {
		required := "no"
		if slices.Contains(mapping.Required, key) {
			required = "yes"
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s |\n", key, required, escape(mapping.Properties[key].Description))
	}
	return table.String()
}
