import java.awt.BorderLayout;
import java.awt.GridLayout;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import javax.swing.*;

/** An order form as business programs write it: nothing in it is set up for assistive tools. */
public class SwingOrder extends JFrame {
    private final JTextField customer = new JTextField(20);
    private final JComboBox<String> terms = new JComboBox<>(new String[] {"30 days", "Cash"});
    private final JCheckBox urgent = new JCheckBox("Urgent");
    private final JTable lines = new JTable(
        new String[][] {{"Paper", "10", "4.50"}, {"Toner", "2", "61.00"}}, new String[] {"Item", "Quantity", "Price"});

    private SwingOrder() {
        super("Swing order");
        JPanel head = new JPanel(new GridLayout(0, 2, 8, 8));
        for (JComponent part : new JComponent[] {new JLabel("Customer:"), customer, new JLabel("Terms:"), terms, urgent}) {
            head.add(part);
        }
        JButton save = new JButton("Save");
        save.addActionListener(event -> save());
        JMenuBar menus = new JMenuBar();
        menus.add(new JMenu("Order")).add("Save now").addActionListener(event -> save());
        setJMenuBar(menus);
        add(head, BorderLayout.NORTH);
        add(new JScrollPane(lines));
        add(save, BorderLayout.SOUTH);
        setBounds(60, 60, 500, 320);
    }

    private void save() {
        String order = customer.getText() + "|" + terms.getSelectedItem() + "|" + urgent.isSelected();
        for (int row = 0; row < lines.getRowCount(); row++) {
            order += "|" + lines.getValueAt(row, 0) + " " + lines.getValueAt(row, 1) + " " + lines.getValueAt(row, 2);
        }
        try {
            Files.writeString(Path.of("outbox", "order.txt"), order);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    public static void main(String[] arguments) {
        SwingUtilities.invokeLater(() -> new SwingOrder().setVisible(true));
    }
}
