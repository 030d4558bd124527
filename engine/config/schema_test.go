package config_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/config"
)

// schemaCheck returns a function that holds a file against the loader's schema.
func schemaCheck(t *testing.T, loader config.Loader) func(file string) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(loader.Schema()))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("channel.json", document); err != nil {
		t.Fatal(err)
	}
	schema, err := compiler.Compile("channel.json")
	if err != nil {
		t.Fatal(err)
	}
	return func(file string) error {
		var value any
		if err := yaml.Unmarshal([]byte(file), &value); err != nil {
			t.Fatalf("%v in:\n%s", err, file)
		}
		return schema.Validate(value)
	}
}

// examples returns the example files, and the whole channels in the manual.
func examples(t *testing.T) (all []string) {
	t.Helper()
	block := regexp.MustCompile("(?s)```yaml\n(.*?)```")
	whole := regexp.MustCompile(`(?ms)^name:.*^devices:`)
	for _, pattern := range []string{"channels/*.yaml", "deploy/compose/channels/*.yaml", "docs/*.md", "docs/guides/*.md"} {
		names, _ := filepath.Glob("../../" + pattern) // the pattern is valid
		before := len(all)
		for _, name := range names {
			data, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			if strings.HasSuffix(name, ".yaml") && !strings.HasSuffix(name, ".test.yaml") {
				all = append(all, string(data))
			}
			for _, match := range block.FindAllStringSubmatch(string(data), -1) {
				if whole.MatchString(match[1]) {
					all = append(all, match[1])
				}
			}
		}
		if len(all) == before {
			t.Fatalf("found no channel in %s", pattern)
		}
	}
	return all
}

func TestEveryExampleFitsTheSchemaAndLoadsInAnEmptyEnvironment(t *testing.T) {
	t.Parallel()
	loader := bareLoader()
	check := schemaCheck(t, loader)
	folder := t.TempDir()
	shared := fstest.MapFS{
		"lib/orders.jq":         text("def total: .price * .count;"),
		"tables/warehouses.csv": text("country,city\nDE,Bremen\n"),
	}
	if err := errors.Join(os.CopyFS(folder, shared), os.CopyFS(folder, os.DirFS("../../examples/recipes"))); err != nil {
		t.Fatal(err)
	}
	for _, file := range examples(t) {
		if err := check(file); err != nil {
			t.Errorf("%v in:\n%s", err, file)
		}
		if _, findings := loader.ParseAll(filepath.Join(folder, "example"), []byte(file), ""); findings != nil {
			t.Errorf("%v in:\n%s", findings, file)
		}
	}
}

// bareLoader has the built-in kinds, and no variables at hand.
func bareLoader() config.Loader {
	return config.Loader{Kinds: builtin.Kinds(), Env: newLoader(nil).Env, WithoutSecrets: true, WithoutVariables: true}
}

type treeConfig struct {
	Level int          `yaml:"level" enum:"1,2"`
	Below []treeConfig `yaml:"below"`
}

func TestSchemaAndLoaderAgree(t *testing.T) {
	t.Parallel()
	loader := newLoader(nil)
	loader.WithoutVariables = true
	loader.Kinds = append(loader.Kinds, devices.ProcessorKind("tree", "Holds itself.", treeConfig{}, nil))
	check := schemaCheck(t, loader)
	for valid, settings := range map[bool][]string{
		true: {
			"type: queue, retention: 30d, disabled: true", "type: queue, retention: {errored: 1h30m}, cache: 0",
			"type: queue, disabled: [{cron: '@daily', for: 1.5h}]", "type: queue, mode: , batch: , concurrency: '4'",
			"type: queue, mode: '${M}', retention: '${R}', disabled: '${D}', concurrency: '${C:-2}', cache: '${N}MB'",
			"type: branch, routes: [{to: a/b}], retry: {}", "type: send, url: 'http://a', headers: {A: 1}, timeout: 5s",
			"type: mixed, text: 1.10, flag: TRUE, maybe: false, ratio: 0.5, wait: 0, size: 1.5 mib, states: [filtered]",
			"type: tree, level: 2, below: [{level: 1}]",
		},
		false: {
			"type: queue, concurency: 2", "type: queue, Mode: batch", "type: queue, batch: {max_cuont: 1}",
			"type: queue, retention: {eroded: 1d}", "type: queue, disabled: [{cron: '@daily', for: 1h, zoen: UTC}]",
			"type: qeueu", "type: queue, mode: fast", "type: queue, concurrency: many", "type: queue, concurrency: 1.5",
			"type: queue, retention: 30", "type: queue, cache: 5 parsecs", "type: queue, disabled: sometimes",
			"type: queue, fields: [a]", "type: queue, retry: {}", "type: mixed, states: [lost]", "type: mixed, text: [a]",
			"type: tree, level: 3", "type: send, url: 'http://a', timeout: soon",
			"type: send", "type: send, url: ", "type: branch, routes: []", "type: branch, routes: [{when: .a}]", "type: queue, dedup: {}", "mode: batch",
		},
	} {
		for _, setting := range settings {
			file := "name: c\ndevices:\n- {name: store, type: queue}\n- {name: d, " + setting + " }\n"
			_, findings := loader.Parse("c.yaml", []byte(file))
			if err := check(file); (err == nil) != valid || (findings == nil) != valid {
				t.Errorf("%s: want valid to be %t; the schema says %v, and the loader %q", setting, valid, err, findings)
			}
		}
	}
	for _, file := range []string{"name: c", "name: a b\ndevices: [{name: q, type: queue}]", "name: c\nnote: x\ndevices: [{name: q, type: queue}]"} {
		if check(file) == nil {
			t.Errorf("the schema takes %q", file)
		}
	}
}

func TestSchemaDescribesEverySettingWithItsDefault(t *testing.T) {
	t.Parallel()
	type node struct {
		Description             string
		Default                 any
		Items                   *node
		Properties, Definitions map[string]node
	}
	var root node
	if err := json.Unmarshal(bareLoader().Schema(), &root); err != nil {
		t.Fatal(err)
	}
	defaults := map[string]any{}
	var walk func(at string, n node)
	walk = func(at string, n node) {
		for key, property := range n.Properties {
			if property.Description == "" {
				t.Errorf("%s.%s has no description", at, key)
			}
			defaults[at+"."+key] = property.Default
			walk(at+"."+key, property)
		}
		if n.Items != nil {
			walk(at, *n.Items)
		}
	}
	walk("", root)
	for name, definition := range root.Definitions {
		walk(strings.TrimPrefix(name, "type-"), definition)
	}
	for key, want := range map[string]any{
		"queue.mode": "regular", "queue.batch.max_bytes": "20MB", "queue.dedup.window": "1d", "queue.alerts.clear_after": "1m",
		"branch.retry.attempts": 3.0, "http-send.timeout": "30s", "file-write.append": false, "http-send.url": nil,
	} {
		if got, ok := defaults[key]; !ok || !reflect.DeepEqual(got, want) {
			t.Errorf("%s has the default %v, want %v", key, got, want)
		}
	}
}
