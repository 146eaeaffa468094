"""Results as table and plot nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import vtk

from PseudoCTScene.records import Node, Record

Colour = Sequence[float]


def write_table(owner: Record, role: str, name: str, rows: Sequence[Mapping[str, Any]], digits: int = 1) -> Node:
    """A column whose cells are all numbers stays numbers, so that it can be plotted."""
    table = vtk.vtkTable()
    for heading in dict.fromkeys(column for row in rows for column in row):
        cells = [round(cell, digits) if isinstance(cell := row.get(heading), float) else cell for row in rows]
        numbers = all(isinstance(cell, int | float) for cell in cells)
        column = vtk.vtkDoubleArray() if numbers else vtk.vtkStringArray()
        column.SetName(heading)
        for cell in cells:
            column.InsertNextValue(cell if numbers else "" if cell is None else str(cell))
        table.AddColumn(column)
    node = owner.output(role, "vtkMRMLTableNode", name)
    node.SetAndObserveTable(table)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    return node


def write_chart(
    owner: Record, role: str, table: Node, titles: Sequence[str], series: Mapping[str, tuple[Colour, bool]]
) -> Node:
    """Columns against the table's first: as bars if that is text, else as lines.

    `titles` are of the chart, x and y. `series` gives each column's colour, and whether it is dashed.
    """
    scene, chart = table.GetScene(), owner.output(role, "vtkMRMLPlotChartNode", titles[0])
    for old in [chart.GetNthPlotSeriesNode(n) for n in range(chart.GetNumberOfPlotSeriesNodes())]:
        scene.RemoveNode(old)
    chart.RemoveAllPlotSeriesNodeIDs()
    chart.SetTitle(titles[0])
    chart.SetXAxisTitle(titles[1])
    chart.SetYAxisTitle(titles[2])
    chart.SetTitleFontSize(14)
    chart.SetAxisTitleFontSize(12)
    chart.SetLegendFontSize(11)
    first = table.GetTable().GetColumn(0)
    for column, (colour, dashed) in series.items():
        node = scene.AddNewNodeByClass("vtkMRMLPlotSeriesNode", column)
        node.SetAndObserveTableNodeID(table.GetID())
        node.SetYColumnName(column)
        node.SetColor(*colour)
        if first.IsNumeric():
            node.SetPlotType(node.PlotTypeScatter)
            node.SetXColumnName(first.GetName())
            node.SetMarkerStyle(node.MarkerStyleNone)
            node.SetLineStyle(node.LineStyleDash if dashed else node.LineStyleSolid)
        else:
            node.SetPlotType(node.PlotTypeBar)
            node.SetLabelColumnName(first.GetName())
        chart.AddAndObservePlotSeriesNodeID(node.GetID())
    return chart
