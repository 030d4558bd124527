package config

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

const maxInstances = 1000

var instancesPath = path{"instances"}

// An instanceList collects the instances of one file, and reports the mistakes in them.
type instanceList struct {
	instances []*instance
	// keys has the name of each key of any instance, by [instanceKey].
	keys map[string]string
}

// readInstances returns the instances that n, the value of the key instances, stands for. They are valid if there is no finding.
func (f *channelFile) readInstances(n *yaml.Node) []*instance {
	list := instanceList{keys: map[string]string{}}
	if n.Kind == yaml.SequenceNode {
		f.checkInlineList(n)
		list.addEntries(f.doc, n, instancesPath)
	} else {
		f.readInstancesFile(n, &list)
	}
	at := f.doc.locate(f.root, instancesPath)
	switch {
	case f.findings.count() > 0:
	case len(list.instances) == 0:
		f.findings.report(at, instancesPath, "the list is empty, so the file gives no channel; add an instance, or remove the file")
	case len(list.instances) > maxInstances:
		f.findings.report(at, instancesPath, "there are %d, and the limit for one file is %d", len(list.instances), maxInstances)
	}
	var keys []string
	for _, name := range list.keys {
		keys = append(keys, name)
	}
	slices.Sort(keys)
	for _, in := range list.instances {
		in.keys = keys
	}
	return list.instances
}

// checkInlineList checks that the rest of the file can do without the list, because a channel's text and version leave it out.
func (f *channelFile) checkInlineList(list *yaml.Node) {
	if !slices.Contains(f.root.Content, list) {
		f.findings.report(list, instancesPath, "write the list directly under instances, or directly under a top-level x- key")
		return
	}
	inList := map[*yaml.Node]bool{}
	for _, entry := range list.Content {
		eachNode(entry, func(n *yaml.Node) { inList[n] = true })
	}
	eachNode(f.root, func(n *yaml.Node) {
		if !inList[n] && inList[n.Alias] {
			f.findings.report(n, nil, "this alias refers to a part of one instance; move its anchor to a top-level x- key")
		}
	})
}

func (f *channelFile) readInstancesFile(n *yaml.Node, list *instanceList) {
	var source TableFile
	if n.Kind == yaml.MappingNode {
		if _, hasFile := f.doc.find(n, "file"); !hasFile {
			f.findings.report(n, instancesPath, "expected a list with a mapping for each instance, or the path of a file")
			return
		}
	}
	f.decoder.decode(n, requiredSetting(instancesPath, &source))
	if f.findings.count() > 0 {
		return
	}
	switch {
	case isTestFile(string(source.File)):
		f.findings.report(n, instancesPath, "a file named *.test.yaml holds tests; give the list of instances another name")
	case isYAML(string(source.File)):
		if source.Charset != "" || source.options().Keys() != nil {
			f.findings.report(n, instancesPath, "a YAML file takes no settings; write its path alone")
		}
		if file := f.readShared(instancesPath, source.File, f.loader.maxFileSize()); file != nil {
			f.findings.add(list.addYAML(f.loader.newDecoder(file.name).doc, file.data)...)
		}
	case layouts[source.formatName()] == nil:
		f.findings.report(n, instancesPath, "expected a list, or the path of a .csv, .tsv, .txt, .xlsx or .yaml file")
	default:
		if file := f.readShared(instancesPath, source.File, maxTableFile); file != nil {
			f.findings.add(list.addTable(file, source)...)
		}
	}
}

func (l *instanceList) addYAML(doc *document, data []byte) Findings {
	root, ok := doc.parse(data, "a file contains one list of instances; move these instances into it")
	if ok && root != nil && doc.expect(root, nil, yaml.SequenceNode, "a list with a mapping for each instance") {
		l.addEntries(doc, root, nil)
	}
	return doc.findings.list
}

func (l *instanceList) addEntries(doc *document, list *yaml.Node, p path) {
	for _, item := range list.Content {
		if !doc.expect(resolve(item), p, yaml.MappingNode, "an instance, such as {name: acme}") {
			continue
		}
		in := &instance{file: doc.findings.file, line: item.Line, values: map[string]string{}}
		seen := map[string]string{}
		for _, e := range doc.entries(resolve(item)) {
			key := instanceKey(e.key.Value)
			at := p.with(e.key.Value)
			earlier, repeated := seen[key]
			switch {
			case repeated:
				doc.findings.report(e.key, at, "is the same key as %s; keep one", quoteKey(earlier))
			case isTextAfterComma(resolve(item), e) && !doc.hasColonAfter(e.key):
				doc.findings.report(e.key, p, "inside braces a comma ends the value; %s", quoteIt)
			case hasUnknownTag(e.value):
				doc.findings.report(e.value, at, "YAML reads a leading ! as a tag; put the value in single quotes")
			case isNull(e.value):
			case doc.expect(e.value, at, yaml.ScalarNode, "a single value"):
				in.values[key] = e.value.Value
			}
			seen[key] = e.key.Value
			l.keys[key] = referenceName(showKey(e.key.Value))
		}
		l.instances = append(l.instances, in)
	}
}

// quotedName matches the name of a column in an error. If the header is missing, that is a value, and may be a secret.
var quotedName = regexp.MustCompile(`named "(?:[^"\\]|\\.)*"`)

func (l *instanceList) addTable(file *sharedFile, source TableFile) Findings {
	rows, err := source.rows(file.data)
	if err != nil {
		return Findings{fileFinding(file.name, "%s", quotedName.ReplaceAllString(err.Error(), `named "…"`))}
	}
	if rows == nil {
		return nil
	}
	for _, column := range rows[0] {
		key := instanceKey(column.Name)
		if earlier, repeated := l.keys[key]; repeated {
			return Findings{fileFinding(file.name, "the columns %s and %s are the same key; rename one", quoteKey(earlier), quoteKey(column.Name))}
		}
		l.keys[key] = referenceName(column.Name)
	}
	for i, line := range source.lines(file.data) {
		in := &instance{file: file.name, line: line, isRow: true, values: map[string]string{}}
		for _, cell := range rows[i] {
			// A spreadsheet does not show the spaces around a value.
			if value := strings.TrimSpace(jsonvalue.Text(cell.Value)); value != "" {
				in.values[instanceKey(cell.Name)] = value
			}
		}
		l.instances = append(l.instances, in)
	}
	return nil
}
