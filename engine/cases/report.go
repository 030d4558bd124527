package cases

import (
	"encoding/xml"
	"fmt"
	"strings"
)

// String returns the findings, or a line for each test with the details of those that failed.
func (r Report) String() string {
	if r.Findings != nil {
		return r.Findings.String() + "\n"
	}
	var out strings.Builder
	for _, result := range r.Results {
		verdict := "ok  "
		if result.Failures != nil {
			verdict = "FAIL"
		}
		fmt.Fprintf(&out, "%s %s: %s\n", verdict, r.File, result.Name)
		for line := range strings.Lines(result.details(r.File) + result.opaqueNote()) {
			out.WriteString("     " + line)
		}
	}
	return out.String()
}

func (r Result) details(file string) string {
	var out strings.Builder
	for _, failure := range r.Failures {
		fmt.Fprintf(&out, "%s:%d: %s\n", file, failure.Line, strings.ReplaceAll(failure.Text, "\n", "\n  "))
	}
	for _, step := range r.Steps {
		out.WriteString(step + "\n")
	}
	return out.String()
}

func (r Result) opaqueNote() string {
	if r.Opaque == nil {
		return ""
	}
	return "not run, and taken to pass: " + strings.Join(r.Opaque, ", ") + "\n"
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr,omitempty"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit returns the reports as JUnit XML. A file's findings count as one test with an error.
func JUnit(reports []Report) ([]byte, error) {
	var all struct {
		XMLName xml.Name `xml:"testsuites"`
		junitCounts
		Suites []junitSuite `xml:"testsuite"`
	}
	for _, report := range reports {
		suite := junitSuite{Name: report.File}
		if report.Findings != nil {
			suite.Errors++
			suite.Cases = []junitCase{{Name: "findings", Class: report.File, Error: &junitProblem{report.Findings[0].String(), report.Findings.String()}}}
		}
		for _, result := range report.Results {
			test := junitCase{Name: result.Name, Class: report.File, Time: fmt.Sprintf("%.3f", result.Took.Seconds()), Output: result.opaqueNote()}
			if result.Failures != nil {
				suite.Failures++
				first, _, _ := strings.Cut(result.Failures[0].Text, "\n")
				test.Failure = &junitProblem{first, result.details(report.File)}
			}
			suite.Cases = append(suite.Cases, test)
		}
		suite.Tests = len(suite.Cases)
		if suite.Tests > 0 {
			all.Tests += suite.Tests
			all.Failures += suite.Failures
			all.Errors += suite.Errors
			all.Suites = append(all.Suites, suite)
		}
	}
	out, err := xml.MarshalIndent(all, "", "  ")
	return []byte(xml.Header + string(out) + "\n"), err
}
