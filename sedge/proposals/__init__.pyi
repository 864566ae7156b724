from ._edge_boxes import edge_boxes as edge_boxes
